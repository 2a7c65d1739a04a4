/** One step of a compile: a pass's diff, or a text. */
import { useEffect } from "preact/hooks";
import { callOnce, textOf, useLoad } from "../../api";
import { languageOfStage } from "../../code/languages";
import { INLINE_LOCATION } from "../../code/locations";
import { DiffView } from "../../diff/DiffView";
import { type LoadedDiff, withTexts } from "../../diff/load";
import { DiffControls, diffOptions, DiffSize } from "../../diff/options";
import { duration, sentence } from "../../format";
import type { CompileDetail } from "../../queries";
import { urlWith } from "../../router";
import { useNeedle } from "../../search/needle";
import { Await } from "../../ui/Await";
import { Switch } from "../../ui/controls";
import { Empty, Notice } from "../../ui/parts";
import { PASSES_STATES } from "../../ui/states";
import { Download, DownloadInput } from "../compile/Download";
import type { TabProps } from "../compile/tab";
import { inputOf, isSass, type Step, stepName } from "./steps";
import { StepText } from "./StepText";

type Shown = { step: Step } & ({ diff: LoadedDiff } | { text: string });

/** The steps to fetch while the user reads one, in order. The diff of a large text takes the collector a while. */
const AHEAD = [1, -1, 2, 3, 4];

function PassesNotice({ compile }: { compile: CompileDetail }) {
  const [tone, , meaning] = PASSES_STATES[compile.passes_state];
  return tone === "good" ? null : <Notice tone={tone}>{sentence(compile.passes_note ?? meaning)}</Notice>;
}

async function load(compile: CompileDetail, step: Step, asText: boolean, exact: boolean): Promise<Shown> {
  const { id } = compile;
  const { pass, digest } = step;
  if (isSass(step)) return { step, text: await callOnce("ir", { id, stage: step.stage }) };
  if (!pass) return { step, text: await textOf(digest!) };
  const input = inputOf(compile, pass);
  if (digest === null) return { step, text: input ? await textOf(input, id) : "" };
  if (asText) return { step, text: await textOf(digest, id) };
  const [diff] = await Promise.all([
    callOnce("diff", { id, pass_index: pass.index, exact }),
    textOf(digest, id),
    input && textOf(input, id),
  ]);
  return { step, diff: await withTexts(diff, exact) };
}

export function StepView({ compile, query, step, visible }: TabProps & { step: Step; visible: Step[] }) {
  const { view, exact, everything } = diffOptions(query);
  const asText = view === "text" || query.has("stage");
  const needle = useNeedle(query.get("find"), query.has("any_case"));
  const loading = useLoad([step.stage, step.pass?.index, asText, exact].join(), () =>
    load(compile, step, asText, exact),
  );
  useEffect(() => {
    if (loading.stale) return;
    const at = visible.indexOf(step);
    let wanted = true;
    const fetchAhead = async () => {
      for (const other of AHEAD.flatMap((by) => visible[at + by] ?? [])) {
        // An error here shows again when the user gets to that step.
        if (wanted && !isSass(other)) await load(compile, other, asText, exact).catch(() => null);
      }
    };
    void fetchAhead();
    return () => void (wanted = false);
  }, [loading.value]);
  const { pass } = step;
  const shown = loading.stale ? undefined : loading.value;
  return (
    <div class="stage">
      <div class="toolbar">
        <h2 class="mono">{stepName(step)}</h2>
        {shown && "diff" in shown && <DiffSize diff={shown.diff.diff} />}
        <span class="muted cut spring" title={pass?.options}>
          {pass && [duration(pass.duration_ms), pass.options].filter(Boolean).join(" · ")}
        </span>
        {pass?.ir && !query.has("stage") ? (
          <DiffControls query={query} withText />
        ) : (
          (pass || INLINE_LOCATION[languageOfStage(step.stage)]) && <Switch name="exact" on={exact} label="Locations" />
        )}
        {step.digest ? (
          <Download compile={compile} step={step} label="Download" />
        ) : (
          <DownloadInput compile={compile} pass={pass!} />
        )}
      </div>
      <PassesNotice compile={compile} />
      {step.digest === null && (
        <Notice tone="bad">
          This pass failed; below is the IR that it was given. <code>{compile.error?.diagnostics?.split("\n")[0]}</code>
        </Notice>
      )}
      <Await loading={loading}>
        {(value) => {
          if ("text" in value) return <StepText {...{ ...value, query, needle }} withLocations={exact} />;
          const { name, changed } = value.step.pass!;
          if (!value.diff.diff.changes.length && !everything) return <Unchanged name={name} inExact={changed} />;
          return (
            <DiffView
              loaded={value.diff}
              titles={["Before", `After ${name}`]}
              unified={view === "unified"}
              everything={everything}
              needle={needle}
            />
          );
        }}
      </Await>
    </div>
  );
}

function Unchanged({ name, inExact }: { name: string; inExact: boolean }) {
  return (
    <Empty title={inExact ? `${name} changed only names, numbering or locations` : `${name} changed nothing`}>
      <p class="row">
        {inExact && (
          <a href={urlWith({ exact: 1 })} data-replace>
            Show the exact diff
          </a>
        )}
        <a href={urlWith({ view: "text" })} data-replace>
          Show the IR
        </a>
      </p>
    </Empty>
  );
}
