/** A compile as a sequence of steps: each stage's passes, then that stage's output. */
import { isBinaryStage } from "../../code/languages";
import type { CompileDetail, Pass } from "../../queries";

/** Without a pass, the stage's output. */
export interface Step {
  stage: string;
  pass?: Pass;
  /** Null where the compile failed. The SASS has that of its cubin. */
  digest: string | null;
  size: number | null;
  /** The compile made this IR, but the store does not have it. */
  missing?: boolean;
}

export function stepsOf({ stages, passes, passes_state, missing_ir }: CompileDetail): Step[] {
  const steps: Step[] = [];
  let next = 0;
  const takePassesBefore = (end: number) => {
    for (; next < end; next++) {
      const pass = passes[next]!;
      steps.push({
        stage: pass.stage,
        pass,
        digest: pass.ir,
        size: pass.ir ? pass.size : null,
        missing: missing_ir.includes("passes"),
      });
    }
  };
  stages.forEach(({ name, ir, size }, index) => {
    // A cache may lack a stage that the replay ran, so a stage follows all passes but those of later stages.
    const later = new Set(stages.slice(index + 1).map((stage) => stage.name));
    const end = name === "source" ? 0 : passes.findIndex((pass) => later.has(pass.stage));
    takePassesBefore(end < 0 ? passes.length : end);
    if (ir && !isBinaryStage(name)) steps.push({ stage: name, digest: ir, size, missing: missing_ir.includes(name) });
  });
  takePassesBefore(passes.length);
  // Triton has no such stage: replay disassembles the cubin.
  const cubin = stages.find((stage) => stage.name === "cubin")?.ir;
  if (cubin && !missing_ir.includes("cubin") && passes_state !== "pending" && passes_state !== "off") {
    steps.push({ stage: "sass", digest: cubin, size: null });
  }
  return steps;
}

export const isSass = (step: Step) => step.stage === "sass";

/** The digest of the IR that a pass was given. */
export const inputOf = ({ passes, passes_input }: CompileDetail, pass: Pass) =>
  passes[pass.index - 1]?.ir ?? passes_input;

export const stepParameters = (step: Pick<Step, "stage" | "pass">) => ({
  pass: step.pass?.index ?? null,
  stage: step.pass ? null : step.stage,
  line: null,
});

/** `pass` is an index, or a name, which means the slowest pass of that name. */
export function findStep(steps: Step[], pass: string | number | null, stage: string | null): Step | undefined {
  if (pass === null) return steps.find((step) => !step.pass && step.stage === stage);
  const fitting = steps.filter((step) => step.pass && [step.pass.name, String(step.pass.index)].includes(String(pass)));
  return fitting.sort((a, b) => b.pass!.duration_ms - a.pass!.duration_ms)[0];
}

/** Names each step alike in two compiles, whose indexes may differ: by stage, name, and turn among its namesakes. */
export function stepKeys(steps: Step[]): string[] {
  const names = steps.map((step) => `${step.stage} ${stepName(step)}`);
  return names.map((name, at) => `${name} ${names.slice(0, at).filter((each) => each === name).length}`);
}

/** The parameters that name among `others` the step that `query` names among `own`; else its stage's output; else none. */
export function sameStep(query: URLSearchParams, own: Step[], others: Step[]) {
  const step = findStep(own, query.get("pass"), query.get("stage"));
  const key = step && stepKeys(own)[own.indexOf(step)];
  const same = step && (others[stepKeys(others).indexOf(key!)] ?? findStep(others, null, step.stage));
  return same ? stepParameters(same) : { pass: null, stage: null, line: null };
}

export const changedNothing = ({ pass }: Step) => pass !== undefined && !pass.changed && pass.ir !== null;
export const stepName = ({ pass, stage }: Step) =>
  pass?.name ?? { source: "front end output", sass: "SASS" }[stage] ?? `${stage} output`;
