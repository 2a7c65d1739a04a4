/** What changed in one variant's code between two compiles: its figures, its instructions, and the passes behind that. */
import { bytes, causeLine, count, duration, microseconds, spaced, UNKNOWN } from "../../format";
import type { CodeChange, InstructionCount, KernelChange, LineChange, Measure, Reason } from "../../queries";
import { SourceLink } from "../../ui/names";
import { Badge, Facts, Fold, Prose, type Tone } from "../../ui/parts";
import { isFailure } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";

const EFFECTS: Record<CodeChange["effect"], [Tone, string]> = {
  worse: ["bad", "worse"],
  better: ["good", "better"],
  neutral: ["plain", "changed"],
};

/** A time that differs by less than this share is not coloured. */
const NOISE = 0.1;

export const METRICS: Record<string, { title: string; format: (value: number | null) => string; isTime?: boolean }> = {
  registers: { title: "Registers", format: count },
  spills: { title: "Spills", format: bytes },
  "shared-memory": { title: "Shared memory", format: bytes },
  "compile-time": { title: "Compile time", format: duration, isTime: true },
  "launch-time": { title: "Per launch", format: microseconds, isTime: true },
};

export function Measured({ metric, measure }: { metric: string; measure?: Measure }) {
  const { format, isTime } = METRICS[metric]!;
  const { before = null, after = null } = measure ?? {};
  if (before === after) return <span class="muted">{format(after)}</span>;
  const isNotable = before !== null && after !== null && (!isTime || Math.abs(after - before) >= NOISE * before);
  return (
    <span class={isNotable ? (after > before ? "bad-text" : "good-text") : undefined}>
      {format(before)} → {format(after)}
    </span>
  );
}

/** A tone and a word for what became of the code. */
export function verdict(change: KernelChange): [Tone, string] {
  const { status_before: before, code_changes, identical_code } = change;
  const after = change.rejected ? "rejected" : change.status_after;
  if (before !== "ok" || after !== "ok")
    return [isFailure(after) ? "bad" : "plain", before === after ? `still ${after}` : `${before} → ${after}`];
  const spills = change.measures["spills"];
  const spillsMore = spills?.before != null && spills.after !== null && spills.after > spills.before;
  if (spillsMore || code_changes.some(({ effect }) => effect === "worse")) return EFFECTS.worse;
  if (code_changes.some(({ effect }) => effect === "better")) return EFFECTS.better;
  if (identical_code === null) return ["plain", change.same_assembly ? "same PTX" : "not known"];
  return ["plain", identical_code ? "identical" : "differs"];
}

const counts = (all: InstructionCount[]) =>
  all.map(({ kind, before, after }) => `${spaced(kind)} ${count(before)} → ${count(after)}`).join(", ");

export function CodeChanges({ change, causes }: { change: KernelChange; causes: Reason[] }) {
  const { after: id, error, instructions, parting } = change;
  return (
    <>
      {causes.map((reason) => (
        <p>
          <Prose text={reason.summary} />
        </p>
      ))}
      {error && (
        <p>
          <Badge tone="bad">{error.type}</Badge> <SourceLink id={id} {...error} /> {causeLine(error.message)}
        </p>
      )}
      {change.code_changes.map((each) => (
        <p class="code-change">
          <Badge tone={EFFECTS[each.effect][0]}>{EFFECTS[each.effect][1]}</Badge> <SourceLink id={id} {...each} />{" "}
          <Prose text={each.summary} />
          {each.text && <code class="block muted cut">{each.text}</code>}
        </p>
      ))}
      {instructions.length > 0 && (
        <Facts
          of={[
            ["Instructions in loops", counts(instructions.filter((each) => each.in_loop))],
            ["Instructions outside loops", counts(instructions.filter((each) => !each.in_loop))],
          ]}
        />
      )}
      {change.lines.length > 0 && <ByLine change={change} />}
      {[
        ...(parting && !error ? [parting, ...parting.lasting].map((each) => each.summary) : []),
        ...change.not_examined,
      ].map((note) => (
        <p class="muted">
          <Prose text={note} />
        </p>
      ))}
    </>
  );
}

function ByLine({ change: { before, after, lines } }: { change: KernelChange }) {
  const columns: Column<LineChange>[] = [
    {
      title: "Line",
      cell: ({ file, line, line_before }) => (
        <>
          <SourceLink id={line === null ? before : after} file={file} line={line ?? line_before} />
          {line === null ? (line_before === null ? UNKNOWN : " (gone)") : line_before === null && " (new)"}
        </>
      ),
    },
    { title: "Source", wide: true, cell: ({ text }) => <code title={text ?? undefined}>{text}</code> },
    {
      title: "Instructions",
      numeric: true,
      cell: (each) => (
        <span title={counts(each.instructions)}>
          {count(each.before)} → {count(each.after)}
        </span>
      ),
    },
  ];
  return (
    <Fold
      name={`lines of ${after}`}
      body={() => <Table label="Instructions by line" rows={lines} columns={columns} page={10} />}
    >
      <summary class="muted">Instructions by Python line</summary>
    </Fold>
  );
}
