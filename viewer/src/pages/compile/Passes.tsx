import { useEffect, useMemo } from "preact/hooks";
import { call, callOnce, type Loading, useLoad } from "../../api";
import { languageOfStage } from "../../code/languages";
import { INLINE_LOCATION } from "../../code/locations";
import { DiffView } from "../../diff/DiffView";
import { type LoadedDiff, textOf, withTexts } from "../../diff/load";
import { DiffControls, diffOptions, DiffSize } from "../../diff/options";
import { count, duration, plural, sentence } from "../../format";
import { useKeys } from "../../keys";
import type { CompileDetail, Introduction, Turn } from "../../queries";
import { update, urlWith } from "../../router";
import { useNeedle } from "../../search/needle";
import { NotSearched } from "../../search/NotSearched";
import { SearchField, Switch } from "../../ui/controls";
import { Await, Empty, Notice } from "../../ui/parts";
import { PASSES_STATES, whyIrIsMissing } from "../../ui/states";
import type { TabProps } from "./tab";
import { Download, DownloadInput } from "./Download";
import { StepList } from "./StepList";
import { StepText } from "./StepText";
import { changedNothing, findStep, inputOf, isSass, type Step, stepName, stepParameters, stepsOf } from "./steps";

type Shown = { step: Step } & ({ diff: LoadedDiff } | { text: string });

/** The steps to fetch while the user reads one, in order. The diff of a large text takes the collector a while. */
const AHEAD = [1, -1, 2, 3, 4];

const stepOfTurn = (steps: Step[], turn: Turn) => findStep(steps, turn.pass_index, turn.stage);

export function Passes({ compile, query }: TabProps) {
  const steps = useMemo(
    () => stepsOf(compile),
    [compile.passes.length, compile.stages.filter((stage) => stage.ir).length, compile.missing_ir.join()],
  );
  const find = query.get("find");
  const anyCase = query.has("any_case");
  const introduction = useLoad(find && `${find} ${anyCase} ${steps.length}`, () =>
    call("introduced", { id: compile.id, text: find!, ignore_case: anyCase }),
  );
  const found = find && !introduction.stale ? introduction.value : undefined;
  const stored = steps.filter((step) => !step.missing);
  const asked = query.has("pass") || query.has("stage");
  const current = asked
    ? (findStep(steps, query.get("pass"), query.get("stage")) ??
      // A cache may have kept no text of a stage. Its last pass has the same.
      steps.findLast((step) => step.stage === query.get("stage") && step.digest))
    : ((found?.first && stepOfTurn(steps, found.first)) ??
      stored.find((step) => step.digest === null) ??
      stored.find((step) => step.pass?.changed) ??
      stored[0] ??
      steps[0]);
  const unfolded = query.has("unchanged");
  useKeys({ u: () => update({ unchanged: unfolded ? null : 1 }) });
  if (!current) return <Nothing compile={compile} asked={steps.length > 0} />;

  // A pass that took long stays in the list though it changed nothing: it may be what the user came for.
  const slow = compile.passes.reduce((sum, pass) => sum + pass.duration_ms, 0) / 10;
  const visible = steps.filter(
    (step) => unfolded || step === current || !changedNothing(step) || step.pass!.duration_ms > slow,
  );
  const tag = (step: Step) => {
    const turn = found?.turns.find((each) => stepOfTurn(steps, each) === step);
    const by = turn ? turn.count - turn.count_before : 0;
    return by !== 0 && <span class="turn">{by > 0 ? `+${count(by)}` : `−${count(-by)}`}</span>;
  };
  return (
    <div class="workbench">
      <nav class="steps" aria-label="Passes">
        <div class="tools">
          <SearchField
            label="Which pass introduced this text?"
            value={find}
            onValue={(find) =>
              update(find ? { find, pass: null, stage: null, line: null } : { find, ...stepParameters(current) })
            }
          />
          {find && <Switch name="any_case" on={anyCase} label="Any case" />}
          {find && <Answer loading={introduction} steps={steps} />}
          <div class="captions">
            <Switch name="unchanged" on={unfolded} label="Unchanged passes" />
            <span class="figure" title="Replayed passes are timed in CPU time">
              {compile.passes_timing === "cpu" ? "CPU time" : "Time"}
            </span>
            <span class="figure" title="A bar is a share of its stage's largest text">
              IR size
            </span>
          </div>
        </div>
        <StepList compile={compile} steps={steps} visible={visible} current={current} tag={tag} />
      </nav>
      {current.missing ? (
        <Empty title={`The IR of ${stepName(current)} is not in this store`}>{whyIrIsMissing(compile)}</Empty>
      ) : (
        <StepView compile={compile} query={query} step={current} visible={visible.filter((step) => !step.missing)} />
      )}
    </div>
  );
}

function Nothing({ compile, asked }: { compile: CompileDetail; asked: boolean }) {
  return asked ? (
    <Empty title="This compile has no such pass or stage">
      <a href={urlWith({ pass: null, stage: null })}>Go to its first pass</a>
    </Empty>
  ) : (
    <Empty title={compile.status === "running" ? "It has made no IR yet" : "It ended before it made any IR"}>
      The Overview says where it {compile.status === "running" ? "is" : "stopped"}, and Source has the kernel.
    </Empty>
  );
}

function Answer({ loading: { value, error, stale }, steps }: { loading: Loading<Introduction>; steps: Step[] }) {
  if (error) return <Notice tone="bad">{error.message}</Notice>;
  if (!value || stale) return <Notice>Searching…</Notice>;
  const { first, passes_known, not_searched } = value;
  const step = first ? stepOfTurn(steps, first) : undefined;
  const searched = not_searched.length
    ? "text that was searched"
    : `${passes_known ? "pass or " : ""}stage of this compile`;
  return (
    <>
      {first ? (
        <Notice tone="good">
          {first.pass_name ? "Introduced by " : "First seen in the "}
          <a href={step && urlWith(stepParameters(step))} data-replace>
            {first.pass_name ?? (step ? stepName(step) : first.stage)}
          </a>
          , on {plural(first.count, "line")}.
        </Notice>
      ) : (
        <Notice tone="warn">No {searched} holds that text.</Notice>
      )}
      {/* What comes after the first match cannot have introduced it. */}
      <NotSearched gaps={not_searched.filter((gap) => !first || gap.what === "passes")} />
    </>
  );
}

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

function StepView({ compile, query, step, visible }: TabProps & { step: Step; visible: Step[] }) {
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
