import { useMemo } from "preact/hooks";
import { call, useLoad } from "../../api";
import { count } from "../../format";
import { useKeys } from "../../keys";
import { recall, remember } from "../../memory";
import type { CompileDetail } from "../../queries";
import { update, urlWith } from "../../router";
import { SearchField, Switch } from "../../ui/controls";
import { Empty } from "../../ui/parts";
import { whyIrIsMissing } from "../../ui/states";
import type { TabProps } from "../compile/tab";
import { Introduced, stepOfTurn } from "./Introduced";
import { StepList } from "./StepList";
import { changedNothing, findStep, type Step, stepName, stepParameters, stepsOf } from "./steps";
import { StepView } from "./StepView";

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
  // A search leaves the address without a step. Until it has a match, the reader stays at this one.
  const origin = find ? recall<ReturnType<typeof stepParameters>>("searched from") : undefined;
  const current = asked
    ? (findStep(steps, query.get("pass"), query.get("stage")) ??
      // A cache may have kept no text of a stage. Its last pass has the same.
      steps.findLast((step) => step.stage === query.get("stage") && step.digest))
    : ((found?.first && stepOfTurn(steps, found.first)) ??
      (origin && findStep(steps, origin.pass, origin.stage)) ??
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
  const search = (find: string | null) => {
    remember("searched from", stepParameters(current));
    update(find ? { find, pass: null, stage: null, line: null } : { find, ...stepParameters(current) });
  };
  const tag = (step: Step) => {
    const turn = found?.turns.find((each) => stepOfTurn(steps, each) === step);
    const by = turn ? turn.count - turn.count_before : 0;
    return by !== 0 && <span class="turn">{by > 0 ? `+${count(by)}` : `−${count(-by)}`}</span>;
  };
  return (
    <div class="workbench">
      <nav class="steps" aria-label="Passes">
        <div class="tools">
          <SearchField label="Which pass introduced this text?" value={find} onValue={search} />
          {find && <Switch name="any_case" on={anyCase} label="Any case" />}
          {find && <Introduced loading={introduction} steps={steps} />}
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
