import type { CodeEvidence } from "../../queries";
import { compileUrl } from "../../router";
import { STAGES } from "../../stages";

export const stageTitle = (stage: string) => STAGES[stage as keyof typeof STAGES]?.title ?? stage;

/** Links to the lines of a compile's IR that show a figure or a finding. */
export function Evidence({ id, lines }: { id: string; lines: CodeEvidence[] }) {
  return (
    <span class="evidence">
      {lines.map(({ stage, line }) => (
        <a href={compileUrl(id, "passes", { stage, line })}>
          {stageTitle(stage)} line {line}
        </a>
      ))}
    </span>
  );
}
