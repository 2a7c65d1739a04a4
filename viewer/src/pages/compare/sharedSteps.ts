/** The steps at which two compiles can be compared, and their diffs. */
import { callOnce } from "../../api";
import type { CompileDetail, Diff, Parting } from "../../queries";
import { findStep, type Step, stepKeys, stepsOf } from "../passes/steps";

export interface SharedSteps {
  steps: Step[];
  /** The second compile's step for each of `steps`, but for a pass that only one of them runs. */
  counterparts: Map<Step, Step>;
  /** Where `parting` says that they part. */
  parted?: Step;
}

export function sharedSteps(a: CompileDetail, b: CompileDetail, parting: Parting): SharedSteps {
  const stored = (compile: CompileDetail) => stepsOf(compile).filter((step) => step.digest && !step.missing);
  const [own, others] = [stored(a), stored(b)];
  const otherKeys = stepKeys(others);
  const counterparts = new Map<Step, Step>();
  stepKeys(own).forEach((key, at) => {
    if (otherKeys.includes(key)) counterparts.set(own[at]!, others[otherKeys.indexOf(key)]!);
  });
  const steps = [...counterparts.keys()];
  const { diff, before_pass, after_pass, stage } = parting;
  if (!diff) return { steps, counterparts };
  const found = findStep(steps, before_pass, parting.at === "pass" ? null : stage);
  if (found) return { steps, counterparts, parted: found };
  // Only one compile runs the pass that first differs. It goes after the last text that both have.
  const alone = before_pass === null ? b.passes[after_pass ?? -1] : a.passes[before_pass];
  const parted: Step = {
    stage: stage ?? diff.after.stage,
    pass: alone && { ...alone, index: -1 },
    digest: diff.after.digest,
    size: null,
  };
  const last = diff.before.pass_index ?? -1;
  const at = steps.findLastIndex((step) => (step.pass ? step.pass.index <= last : step.stage === "source")) + 1;
  return { steps: steps.toSpliced(at, 0, parted), counterparts, parted };
}

export const diffAt = ({ before, after }: Parting, { pass, stage }: Step, exact: boolean): Promise<Diff> =>
  callOnce("diff", { id: before, other: after, exact, ...(pass ? { pass_index: pass.index } : { stage }) });

/** Compares the steps before the parting, where the two may differ too, in ways that a later pass undoes. */
export async function findEqualSteps(
  parting: Parting,
  shared: SharedSteps,
  exact: boolean,
): Promise<Map<Step, boolean>> {
  const { steps, counterparts, parted } = shared;
  const byTexts = new Map<string, boolean>();
  const equal = new Map<Step, boolean>();
  for (const step of parted ? steps.slice(0, steps.indexOf(parted)) : []) {
    const other = counterparts.get(step)!;
    const texts = `${step.digest} ${other.digest}`;
    if (!byTexts.has(texts)) {
      byTexts.set(
        texts,
        (!exact && step.digest === other.digest) || !(await diffAt(parting, step, exact)).changes.length,
      );
    }
    equal.set(step, byTexts.get(texts)!);
  }
  return equal;
}
