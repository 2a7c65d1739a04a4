import { queryUrl } from "../../api";
import type { CompileDetail } from "../../queries";
import type { Step } from "./steps";

type Place = Pick<Step, "stage" | "pass">;

const irParameters = (id: string, { pass, stage }: Place) => (pass ? { id, pass_index: pass.index } : { id, stage });

export function Download({ compile, step, label }: { compile: CompileDetail; step: Place; label: string }) {
  const suffix = step.pass ? `${step.pass.index}-${step.pass.name}.mlir` : step.stage;
  return (
    <a href={queryUrl("ir", irParameters(compile.id, step))} download={`${compile.kernel}.${suffix}`} title="Download">
      {label}
    </a>
  );
}
