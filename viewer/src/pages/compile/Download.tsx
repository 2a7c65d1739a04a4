import { queryUrl } from "../../api";
import type { CompileDetail, Pass } from "../../queries";
import { inputOf, type Step } from "../passes/steps";

type Place = Pick<Step, "stage" | "pass">;

const irParameters = (id: string, { pass, stage }: Place) => (pass ? { id, pass_index: pass.index } : { id, stage });

/** Downloads the IR that went into a pass, which is what repeats its failure. */
export function DownloadInput({ compile, pass }: { compile: CompileDetail; pass: Pass }) {
  const digest = inputOf(compile, pass);
  const name = `${compile.kernel}.before-${pass.index}-${pass.name}.mlir`;
  return digest ? (
    <a
      href={queryUrl("attachment", { digest, id: compile.id })}
      download={name}
      title={`The IR that went into ${pass.name}`}
    >
      Download
    </a>
  ) : null;
}

export function Download({ compile, step, label }: { compile: CompileDetail; step: Place; label: string }) {
  const suffix = step.pass ? `${step.pass.index}-${step.pass.name}.mlir` : step.stage;
  return (
    <a href={queryUrl("ir", irParameters(compile.id, step))} download={`${compile.kernel}.${suffix}`} title="Download">
      {label}
    </a>
  );
}
