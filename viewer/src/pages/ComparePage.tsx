import { useMemo } from "preact/hooks";
import { call, callOnce, useLoad } from "../api";
import { DiffView } from "../diff/DiffView";
import { withTexts } from "../diff/load";
import { DiffControls, diffOptions, DiffSize } from "../diff/options";
import { bytes, count, microseconds, shortId, UNKNOWN, valueText } from "../format";
import type { CompileDetail, Parting } from "../queries";
import { compileUrl, url } from "../router";
import { Await, Badge, Empty, Facts, Notice, useTitle } from "../ui/parts";
import { Shell } from "../ui/Shell";
import { isAccurate, PassesBadge, StatusBadge } from "../ui/states";
import { crumbsOf } from "./compile/CompilePage";
import { summary } from "./compile/Siblings";
import { argumentText } from "./compile/Overview";
import { StepList } from "./compile/StepList";
import { findStep, type Step, stepName, stepsOf } from "./compile/steps";

export function ComparePage({ query }: { query: URLSearchParams }) {
  useTitle("Compare");
  return <Pair a={query.get("a")!} b={query.get("b")!} query={query} />;
}

function Pair({ a, b, query }: { a: string; b: string; query: URLSearchParams }) {
  const loading = useLoad("pair", () =>
    Promise.all([call("show", { id: a }), call("show", { id: b }), call("parting", { before: a, after: b })]),
  );
  return (
    <Shell crumbs={[...(loading.value ? crumbsOf(loading.value[1]) : []), ["compare"]]} full>
      <Await loading={loading}>{([a, b, parting]) => <Compared {...{ a, b, parting, query }} />}</Await>
    </Shell>
  );
}

/** The names that are not the kernel's own have a space, so that no argument hides them. */
function facts({ inputs, resources, ...compile }: CompileDetail): Map<string, string | null> {
  const isArgument = (name: string) => inputs.arguments.some((each) => each.name === name);
  type Fact = [string, string | null];
  return new Map([
    ["GPU target", compile.target],
    ["Triton version", compile.triton_version],
    ...inputs.arguments.map((each): Fact => [each.name, argumentText(each).replace(/^= /, "")]),
    ...Object.entries(inputs.options).map(([name, value]): Fact => [
      isArgument(name) ? `option ${name}` : name,
      valueText(value),
    ]),
    ["registers used", count(resources.registers)],
    ["spill stores", bytes(resources.spill_store_bytes)],
    ["shared memory", bytes(resources.shared_bytes)],
    ["median launch", microseconds(isAccurate(compile.gpu_reading) ? compile.gpu_median_us : null)],
  ]);
}

/** The steps of `a` that `b` has too. A pass is matched by its name and by its turn among its namesakes. */
function sharedSteps(a: CompileDetail, b: CompileDetail): Step[] {
  const keys = (steps: Step[]) => {
    const names = steps.map((step) => `${step.stage} ${stepName(step)}`);
    return names.map((name, at) => `${name} ${names.slice(0, at).filter((each) => each === name).length}`);
  };
  const [own, others] = [a, b].map((compile) => stepsOf(compile).filter((step) => step.digest && !step.missing)) as [
    Step[],
    Step[],
  ];
  const [ownKeys, otherKeys] = [keys(own), keys(others)];
  return own.filter((_, at) => otherKeys.includes(ownKeys[at]!));
}

interface ComparedProps {
  a: CompileDetail;
  b: CompileDetail;
  parting: Parting;
  query: URLSearchParams;
}

function Compared({ a, b, parting, query }: ComparedProps) {
  const { view, exact, everything } = diffOptions(query);
  const { steps, firstDiff } = useMemo(() => {
    const shared = sharedSteps(a, b);
    const { diff, before_pass, stage } = parting;
    if (!diff) return { steps: shared, firstDiff: undefined };
    const found = findStep(shared, before_pass, parting.at === "pass" ? null : stage);
    if (found) return { steps: shared, firstDiff: found };
    // Only one compile runs the pass that first differs. It goes after the last text that both have.
    const alone = parting.before_pass === null ? b.passes[parting.after_pass ?? -1] : a.passes[parting.before_pass];
    const firstDiff: Step = {
      stage: stage ?? diff.after.stage,
      pass: alone && { ...alone, index: -1 },
      digest: diff.after.digest,
      size: null,
    };
    const at = shared.findLastIndex((step) => step.pass && step.pass.index <= (diff.before.pass_index ?? -1)) + 1;
    return { steps: shared.toSpliced(at, 0, firstDiff), firstDiff };
  }, []);
  const current = findStep(steps, query.get("pass"), query.get("stage")) ?? firstDiff ?? steps.at(-1);
  const loading = useLoad(current ? [current.stage, current.pass?.index, exact].join() : null, async () => {
    const { pass, stage } = current!;
    if (current === firstDiff && (!exact || pass?.index === -1)) return withTexts(parting.diff!, false);
    return withTexts(
      await callOnce("diff", { id: a.id, other: b.id, exact, ...(pass ? { pass_index: pass.index } : { stage }) }),
      exact,
    );
  });
  if (!current) return <Empty title="These compiles have no IR in common">{parting.summary}</Empty>;
  const [before, after] = [facts(a), facts(b)];
  const differing = [...new Set([...before.keys(), ...after.keys()])].filter(
    (name) => before.get(name) !== after.get(name),
  );
  // The passes of a diverged replay do not show where the compiles first differ.
  const trusted = (step: Step) => !step.pass || ![a.passes_state, b.passes_state].includes("diverged");
  const note = (step: Step) =>
    step === firstDiff ? (
      <Badge tone="warn">first difference</Badge>
    ) : (
      firstDiff && trusted(step) && steps.indexOf(step) < steps.indexOf(firstDiff) && <span class="muted">same</span>
    );
  return (
    <>
      <div class="compile-bar">
        <Side compile={a} />
        <a href={url("compare", { a: b.id, b: a.id })} title="Swap them" aria-label="Swap them">
          ⇄
        </a>
        <Side compile={b} />
      </div>
      <div class="workbench">
        <nav class="steps" aria-label="Passes">
          {differing.length > 0 && (
            <div class="tools scrolls">
              <Facts
                code
                of={differing.map((name) => [name, `${before.get(name) ?? UNKNOWN} → ${after.get(name) ?? UNKNOWN}`])}
              />
            </div>
          )}
          <StepList compile={a} steps={steps} visible={steps} current={current} note={note} />
        </nav>
        <div class="stage">
          <div class="toolbar">
            <h2 class="mono">{stepName(current)}</h2>
            {!loading.stale && loading.value && <DiffSize diff={loading.value.diff} />}
            <span class="spring" />
            <DiffControls query={query} />
          </div>
          <Notice tone={firstDiff ? "busy" : "good"}>{parting.summary}</Notice>
          <Await loading={loading}>
            {(loaded) =>
              !loaded.diff.changes.length && !everything ? (
                <Empty title="Their IR is the same here">
                  {!exact && "Names, numbering and locations are not compared; Exact compares them too."}
                </Empty>
              ) : (
                <DiffView
                  {...{ loaded, everything }}
                  titles={[a, b].map((each) => `${each.kernel} ${shortId(each.id)}`) as [string, string]}
                  unified={view === "unified"}
                  needle={null}
                />
              )
            }
          </Await>
        </div>
      </div>
    </>
  );
}

function Side({ compile }: { compile: CompileDetail }) {
  return (
    <div class="side">
      <h2>
        <a class="mono" href={compileUrl(compile.id)}>
          {compile.kernel}
        </a>
      </h2>
      <StatusBadge compile={compile} />
      <PassesBadge compile={compile} />
      <span class="muted cut">{summary(compile)}</span>
    </div>
  );
}
