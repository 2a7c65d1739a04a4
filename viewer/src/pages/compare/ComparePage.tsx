import { useMemo } from "preact/hooks";
import { call, callOrWhyNot, type Loading, useCompile, useLoad } from "../../api";
import { DiffView } from "../../diff/DiffView";
import { withTexts } from "../../diff/load";
import { DiffControls, diffOptions, DiffSize } from "../../diff/options";
import { shortId } from "../../format";
import type { CompileDetail, Parting } from "../../queries";
import { compileUrl, urlWith } from "../../router";
import { Await } from "../../ui/Await";
import { describeCompile, KernelName, useVariants } from "../../ui/names";
import { Badge, Empty, Facts, Notice } from "../../ui/parts";
import { crumbsOf, Shell } from "../../ui/Shell";
import { PassesBadge, StatusBadge } from "../../ui/states";
import { StepList } from "../passes/StepList";
import { findStep, isSass, sameStep, type Step, stepName, stepsOf } from "../passes/steps";
import { differingFacts } from "./facts";
import { diffAt, findEqualSteps, sharedSteps } from "./sharedSteps";

const stateOf = ({ id, status, passes_state, missing_ir }: CompileDetail) =>
  [id, status, passes_state, missing_ir].join();

const swappedUrl = (a: CompileDetail, b: CompileDetail, query: URLSearchParams) =>
  urlWith({ a: b.id, b: a.id, ...sameStep(query, stepsOf(a), stepsOf(b)) });

/** Two compiles, opened where their IR parts. */
export function ComparePage({ a, b, query }: { a: string; b: string; query: URLSearchParams }) {
  const [first, second] = [useCompile(a), useCompile(b)];
  const both: Loading<[CompileDetail, CompileDetail]> = {
    value: first.value && second.value && [first.value, second.value],
    error: first.error ?? second.error,
    stale: false,
  };
  const variants = useVariants(both.value?.map((each) => each.id) ?? []);
  return (
    <Shell title="Compare" crumbs={[...(both.value ? crumbsOf(both.value[1]) : []), ["compare"]]} full>
      <Await loading={both}>
        {([a, b]) => (
          <>
            <div class="compile-bar">
              <Side compile={a} variant={variants[a.id]} />
              <a href={swappedUrl(a, b, query)} title="Swap them" aria-label="Swap them">
                ⇄
              </a>
              <Side compile={b} variant={variants[b.id]} />
            </div>
            <Parted key={stateOf(a) + stateOf(b)} {...{ a, b, variants, query }} />
          </>
        )}
      </Await>
    </Shell>
  );
}

interface Props {
  a: CompileDetail;
  b: CompileDetail;
  variants: Record<string, string>;
  query: URLSearchParams;
}

function Parted(props: Props) {
  const parting = useLoad("parting", () => callOrWhyNot("parting", { before: props.a.id, after: props.b.id }));
  return (
    <Await loading={parting}>
      {(value) =>
        typeof value === "string" ? <NoSharedIr {...props} why={value} /> : <Compared {...props} parting={value} />
      }
    </Await>
  );
}

function NoSharedIr({ a, b, why }: Pick<Props, "a" | "b"> & { why: string }) {
  return (
    <Empty title="These compiles have no IR in common">
      <p>{why}</p>
      <Facts code of={differingFacts(a, b)} />
    </Empty>
  );
}

function Compared({ a, b, variants, parting, query }: Props & { parting: Parting }) {
  const { view, exact, everything } = diffOptions(query);
  const shared = useMemo(() => sharedSteps(a, b, parting), [parting]);
  const { steps, parted } = shared;
  const current =
    findStep(steps, query.get("pass"), query.get("stage")) ?? parted ?? steps.findLast((step) => !isSass(step));
  const loading = useLoad(current ? [current.stage, current.pass?.index, exact].join() : null, async () => {
    if (current !== parted) return withTexts(await diffAt(parting, current!, exact), exact);
    const { diff } = exact ? await call("parting", { before: a.id, after: b.id, exact_diff: true }) : parting;
    return withTexts(diff!, exact);
  });
  const earlier = useLoad(String(exact), () => findEqualSteps(parting, shared, exact));
  if (!current) return <NoSharedIr a={a} b={b} why={parting.summary} />;

  const equal = earlier.stale ? undefined : earlier.value;
  const title = ({ kernel, id }: CompileDetail) => [kernel, variants[id], shortId(id)].filter(Boolean).join(" · ");
  const differing = differingFacts(a, b);
  // The passes of a diverged replay do not show where the compiles first differ.
  const trusted = (step: Step) => !step.pass || ![a.passes_state, b.passes_state].includes("diverged");
  const isFirst = equal && [...equal].every(([step, same]) => same || !trusted(step));
  const note = (step: Step) =>
    step === parted ? (
      <Badge tone="warn">{isFirst ? "first difference" : "differs from here"}</Badge>
    ) : (
      trusted(step) && equal?.has(step) && <span class="muted">{equal.get(step) ? "same" : "differs"}</span>
    );
  return (
    <div class="workbench">
      <nav class="steps" aria-label="Passes">
        {differing.length > 0 && (
          <div class="tools scrolls">
            <Facts code of={differing} />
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
        <Notice tone={parted ? "busy" : "good"}>
          {[parting.summary, ...parting.lasting.slice(0, 2).map((each) => each.summary)].join(" ")}
        </Notice>
        <Await loading={loading}>
          {(loaded) =>
            !loaded.diff.changes.length && !everything ? (
              <Empty title="Their IR is the same here">
                {!exact && "Names, numbering and locations are not compared; Exact compares them too."}
              </Empty>
            ) : (
              <DiffView
                {...{ loaded, everything }}
                titles={[title(a), title(b)]}
                unified={view === "unified"}
                needle={null}
              />
            )
          }
        </Await>
      </div>
    </div>
  );
}

function Side({ compile, variant }: { compile: CompileDetail; variant?: string }) {
  return (
    <div class="side">
      <h2>
        <a class="mono" href={compileUrl(compile.id)}>
          <KernelName name={compile.kernel} />
        </a>
      </h2>
      <StatusBadge compile={compile} />
      <PassesBadge compile={compile} />
      <span class="muted">{describeCompile(compile, variant)}</span>
    </div>
  );
}
