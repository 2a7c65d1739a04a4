import { useQuery } from "../../api";
import { isBinaryStage } from "../../code/languages";
import { bytes, count, duration, fileName, moment, shortId, valueText } from "../../format";
import type { Argument, CodeLine, Compile, CompileDetail, Explanation, Stage } from "../../queries";
import { compileUrl, jobUrl, url } from "../../router";
import { Labels } from "../../ui/names";
import { Advice, Await, Card, Facts, Figures, Fold, largest, Meter, Notice, Snippet } from "../../ui/parts";
import { isInterpreted, whyIrIsMissing } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { AutotuneTable } from "../Autotunes";
import { Spills } from "../CompileTable";
import { CodeFigures } from "../explain/CodeFigures";
import { BandwidthLine, CodeFindings, OccupancyLine } from "../explain/Explain";
import { SharedMemoryTable } from "../SharedMemoryTable";
import { isSass, stepsOf } from "./steps";
import type { TabProps } from "./tab";
import { ErrorCard, LaunchErrorCard } from "./ErrorCard";
import { GpuEventCard } from "./GpuEventCard";
import { Interpreted } from "./Interpreted";
import { Launches } from "./Launches";
import { Download } from "./Download";

const AUTOTUNINGS = 5;

const hasIr = ({ stage }: Compile) => stage !== "options" && stage !== "source";

export const isTuned = ([name]: [string, unknown]) => /^(?:num_|maxnreg|waves_per_eu|matrix_instr|kpack)/.test(name);

export function Overview({ compile }: TabProps) {
  const { error, status, inputs } = compile;
  const options = Object.entries(inputs.options)
    .filter(([, value]) => value !== null)
    .map(([name, value]): [string, string] => [name, valueText(value)]);
  const explained = useQuery("explain", isInterpreted(compile) ? null : { id: compile.id });
  const variables = Object.entries({ ...inputs.globals, ...inputs.environment });
  return (
    <div class="columns">
      <div>
        {status === "running" && (
          <Notice tone="busy">
            It has been running for {duration(compile.duration_ms)}, and is now in {compile.stage ?? "its first stage"}.
          </Notice>
        )}
        {status === "lost" && (
          <Notice tone="warn">Its host stopped reporting during {compile.stage ?? "this compile"}.</Notice>
        )}
        {compile.missing_ir.length > 0 && (
          <Notice tone="warn">
            This store lacks the IR of: {compile.missing_ir.join(", ")}. {whyIrIsMissing(compile)}
          </Notice>
        )}
        {compile.gpu_events.map((event) => (
          <GpuEventCard compile={compile} event={event} />
        ))}
        {error && <ErrorCard compile={compile} error={error} />}
        {compile.launch_errors.map((each) => (
          <LaunchErrorCard error={each} />
        ))}
        {isInterpreted(compile) ? (
          <Interpreted compile={compile} />
        ) : (
          <>
            <CodeFindings compile={compile} explained={explained} />
            <Resources compile={compile} figures={explained.value?.figures} />
            {explained.value && <CodeFigures explanation={explained.value} />}
            <Why compile={compile} />
            <Stages compile={compile} />
            <Launches compile={compile} />
            <Autotuning compile={compile} />
          </>
        )}
      </div>
      <div>
        {inputs.arguments.length > 0 && (
          <Card title="Arguments">
            <Facts code of={inputs.arguments.map((argument) => [argument.name, argumentText(argument)])} />
          </Card>
        )}
        <Origin compile={compile} />
        {options.length > 0 && (
          <Card title="Options">
            <Facts code of={options.filter(isTuned)} />
            <Fold name="options">
              <summary class="muted">The other options</summary>
              <Facts code of={options.filter((option) => !isTuned(option))} />
            </Fold>
          </Card>
        )}
        {variables.length > 0 && (
          <Card title="Globals and environment">
            <Facts code of={variables} />
          </Card>
        )}
      </div>
    </div>
  );
}

export function argumentText({ type, value, attributes }: Argument): string {
  const notes = Object.entries(attributes).map(([name, each]) => `${name.replace("tt.", "")} ${valueText(each)}`);
  return value === null ? [type, ...notes].join(", ") : `= ${value}`;
}

function Why({ compile }: { compile: CompileDetail }) {
  const why = useQuery("why", { id: compile.id });
  return (
    <Card title={compile.cache === "hit" ? "Why it was loaded" : "Why it was compiled"}>
      <Await loading={why}>
        {({ summary, reasons, variant_reasons, earlier, seconds_lost, identical_code }) => {
          const changes = [...reasons, ...variant_reasons].filter((reason) => reason.before !== null);
          const advice = new Set([...reasons, ...variant_reasons].flatMap((reason) => reason.advice ?? []));
          return (
            <>
              <p>{summary}</p>
              {changes.length > 1 && (
                <Facts
                  code
                  of={changes.map(({ kind, name, before, after }) => [name ?? kind, `${before} → ${after}`])}
                />
              )}
              {[...advice].map((text) => (
                <Advice text={text} />
              ))}
              {earlier && (
                <p class="row">
                  {[earlier, compile].every(hasIr) ? (
                    <a href={url("compare", { a: earlier.id, b: compile.id })}>Compare with the earlier compile</a>
                  ) : (
                    <a href={compileUrl(earlier.id)}>The earlier compile</a>
                  )}
                  <span class="muted">
                    {shortId(earlier.id)}
                    {identical_code && " · identical code"}
                    {seconds_lost > 0 && ` · ${duration(seconds_lost * 1000)} lost`}
                  </span>
                </p>
              )}
            </>
          );
        }}
      </Await>
    </Card>
  );
}

/** A label and a text for a figure, such as "Stack" and "96 B" for `stack_bytes`. */
function figure(name: string, value: number): [string, string] {
  const label = name.replace(/_bytes$/, "").replaceAll("_", " ");
  return [label.charAt(0).toUpperCase() + label.slice(1), name.endsWith("_bytes") ? bytes(value) : count(value)];
}

function Resources({ compile, figures }: { compile: CompileDetail; figures?: Explanation["figures"] }) {
  const { id, resources, error, passes_state, target } = compile;
  const { registers, spill_store_bytes, spill_load_bytes, shared_bytes, warnings, ...others } = resources;
  const memory = useQuery("shared_memory", shared_bytes || error?.required ? { id } : null).value;
  if (registers === null && shared_bytes === null && !warnings.length && !memory) return null;
  return (
    <Card
      title="Resources"
      aside={passes_state === "pending" && <span class="muted">Spills are known after replay</span>}
    >
      <Figures
        of={[
          ["Registers", count(registers)],
          ["Spill stores", <Spills size={spill_store_bytes} />],
          ["Spill loads", <Spills size={spill_load_bytes} />],
          ["Shared memory", bytes(shared_bytes)],
          ...Object.entries<number | null>(others).flatMap(([name, value]) =>
            value === null ? [] : [figure(name, value)],
          ),
        ]}
      />
      {figures?.occupancy && <OccupancyLine occupancy={figures.occupancy} target={target} />}
      {figures?.bandwidth && <BandwidthLine bandwidth={figures.bandwidth} />}
      {warnings.map((warning) => (
        <Notice tone="warn">
          <code class="wrap">{warning}</code>
        </Notice>
      ))}
      {memory && <SharedMemoryTable memory={memory} />}
      <Advice text={memory?.advice} />
    </Card>
  );
}

function Stages({ compile }: { compile: CompileDetail }) {
  const { id, stages, passes, missing_ir } = compile;
  if (!stages.length) return null;
  const longest = largest(stages.map((stage) => stage.duration_ms));
  const slowest = (stage: Stage) =>
    passes.filter((pass) => pass.stage === stage.name).sort((a, b) => b.duration_ms - a.duration_ms)[0];
  const columns: Column<Stage>[] = [
    {
      title: "Stage",
      cell: ({ name, ir }) =>
        missing_ir.includes(name) ? (
          name
        ) : ir && isBinaryStage(name) ? (
          <Download compile={compile} step={{ stage: name }} label={`${name} ↓`} />
        ) : (
          <a href={ir ? compileUrl(id, "passes", { stage: name }) : undefined}>{name}</a>
        ),
    },
    {
      title: "Slowest pass",
      wide: true,
      cell: (stage) => {
        const pass = slowest(stage);
        return (
          pass && (
            <>
              <a class="mono" href={compileUrl(id, "passes", { pass: pass.index })}>
                {pass.name}
              </a>{" "}
              <span class="muted">{duration(pass.duration_ms)}</span>
            </>
          )
        );
      },
    },
    {
      title: "Output",
      numeric: true,
      cell: ({ name, size }) => (missing_ir.includes(name) ? "not in this store" : bytes(size)),
    },
    { title: "Time", numeric: true, cell: (stage) => duration(stage.duration_ms) },
    { title: "", cell: ({ duration_ms }) => duration_ms !== null && <Meter share={duration_ms / longest} /> },
  ];
  return (
    <Card
      title="Stages"
      aside={stepsOf(compile).some(isSass) && <a href={compileUrl(id, "passes", { stage: "sass" })}>Read the SASS</a>}
    >
      <Table label="Stages" rows={stages} columns={columns} />
    </Card>
  );
}

function Autotuning({ compile: { id, job, kernel } }: { compile: Compile }) {
  const autotunes = useQuery("autotunes", { id, limit: AUTOTUNINGS + 1 }).value;
  if (!autotunes?.length) return null;
  return (
    <Card
      title="Autotuning"
      aside={
        autotunes.length > AUTOTUNINGS && (
          <a href={job === null ? undefined : jobUrl(job, { tab: "autotuning", filter: kernel })}>
            These are the last {AUTOTUNINGS}. List all
          </a>
        )
      }
    >
      {autotunes.slice(-AUTOTUNINGS).map((autotune) => (
        <AutotuneTable autotune={autotune} current={id} />
      ))}
    </Card>
  );
}

function Place({ at }: { at: CodeLine }) {
  return (
    <div title={at.file}>
      {fileName(at.file)}:{at.line}
      {at.function && <span class="muted"> in {at.function}</span>}
      {at.text && <code class="block">{at.text}</code>}
    </div>
  );
}

function Origin({ compile }: { compile: CompileDetail }) {
  const { call_site, torch, command, versions } = compile;
  return (
    <Card title="Origin">
      <Facts
        of={[
          ["Started", moment(compile.start_us) + (compile.after_warm ? ", after warm-up" : "")],
          ["Labels", Object.keys(compile.labels).length > 0 && <Labels labels={compile.labels} job={compile.job} />],
          ["Request", compile.request_trace_id && <code>{compile.request_trace_id}</code>],
          ["Called at", call_site && <Place at={call_site} />],
          ["Model", !!torch?.model_lines.length && torch.model_lines.map((line) => <Place at={line} />)],
          ["Graph", torch && [torch.compile_id, torch.direction].filter(Boolean).join(", ")],
          ["Front end", compile.frontend],
          ["Host", compile.host],
          ["GPU", compile.gpu],
          ["Command", command.length > 0 && <code>{command.join(" ")}</code>],
          ["Overridden", compile.overridden.join(", ")],
          [
            "Versions",
            Object.entries(versions)
              .map((pair) => pair.join(" "))
              .join(", "),
          ],
          ["Hash", compile.hash && <code>{compile.hash}</code>],
        ]}
      />
      <Snippet text={`triton-trace bundle ${shortId(compile.id)}`} />
    </Card>
  );
}
