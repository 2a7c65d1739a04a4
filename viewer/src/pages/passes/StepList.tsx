import type { ComponentChild } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { largest } from "../../charts/scales";
import { bytes, duration, plural } from "../../format";
import { useKeys } from "../../keys";
import type { CompileDetail } from "../../queries";
import { update, urlWith } from "../../router";
import { Meter } from "../../ui/parts";
import { useWidth } from "../../ui/width";
import { changedNothing, type Step, stepName, stepParameters } from "./steps";

interface Props {
  compile: CompileDetail;
  steps: Step[];
  /** Those of `steps` that are not folded away. */
  visible: Step[];
  current: Step;
  /** Replaces a step's bars. */
  note?: (step: Step) => ComponentChild;
  /** Goes after a step's name. */
  tag?: (step: Step) => ComponentChild;
}

export function StepList({ compile, steps, visible, current, note, tag }: Props) {
  const list = useRef<HTMLDivElement>(null);
  const move = (by: number) => () => {
    const step = visible[visible.indexOf(current) + by];
    if (step) update(stepParameters(step));
  };
  const [previous, next] = [move(-1), move(1)];
  useKeys({ ArrowUp: previous, ArrowLeft: previous, k: previous, ArrowDown: next, ArrowRight: next, j: next });
  const width = useWidth(list);
  useLayoutEffect(() => {
    const link = list.current!.querySelector<HTMLElement>("[aria-current=true]");
    link?.scrollIntoView({ block: "nearest" });
    if (list.current!.contains(document.activeElement)) link?.focus();
  }, [current.stage, current.pass?.index, width]);

  const slowest = largest(compile.passes.map((pass) => pass.duration_ms));
  // By stage: beside LLVM's texts, those of earlier stages would have no bars at all.
  const stages = [...new Set(steps.map((step) => step.stage))];
  const biggest = new Map(
    stages.map((stage) => [stage, largest(steps.map((step) => (step.stage === stage ? step.size : 0)))]),
  );
  const bars = ({ pass, size, stage, missing }: Step) => (
    <>
      <span class="figure">
        {pass && duration(pass.duration_ms)}
        {pass && <Meter share={pass.duration_ms / slowest} kind="time" />}
      </span>
      <span class="figure">
        {size === null ? <span class="bad-text">{pass && "failed"}</span> : missing ? "missing" : bytes(size)}
        {size !== null && !missing && <Meter share={size / biggest.get(stage)!} />}
      </span>
    </>
  );
  return (
    <div class="list" ref={list}>
      {stages.map((stage) => {
        const own = steps.filter((step) => step.stage === stage);
        const folded = own.filter((step) => !visible.includes(step));
        return (
          <section>
            {own.some((step) => step.pass) && (
              <h3>
                {stage}
                {folded.length > 0 && (
                  <a
                    href={urlWith({ unchanged: 1 })}
                    data-replace
                    title={`Show ${plural(folded.length, "pass", "passes")}`}
                  >
                    +{folded.length} unchanged,{" "}
                    {duration(folded.reduce((sum, step) => sum + step.pass!.duration_ms, 0))}
                  </a>
                )}
              </h3>
            )}
            {own.map(
              (step) =>
                visible.includes(step) && (
                  <a
                    key={step.pass?.index ?? stage}
                    class={`step${step.pass ? "" : " output"}${changedNothing(step) ? " unchanged" : ""}`}
                    href={urlWith(stepParameters(step))}
                    aria-current={step === current}
                    tabIndex={step === current ? 0 : -1}
                    data-replace
                  >
                    <span class="index">{step.pass && step.pass.index >= 0 && step.pass.index}</span>
                    <span class="name" title={stepName(step)}>
                      {stepName(step)}
                    </span>
                    {tag?.(step)}
                    {(note ?? bars)(step)}
                  </a>
                ),
            )}
          </section>
        );
      })}
    </div>
  );
}
