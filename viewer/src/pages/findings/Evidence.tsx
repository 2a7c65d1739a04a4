import { titleOfStage } from "../../code/languages";
import type { CodeEvidence } from "../../queries";
import { compileUrl } from "../../router";

/** Links to the lines of a compile's IR that show a figure or a finding. */
export function Evidence({ id, lines }: { id: string; lines: CodeEvidence[] }) {
  return (
    <span class="evidence">
      {lines.map(({ stage, line }) => (
        <a href={compileUrl(id, "passes", { stage, line })}>
          {titleOfStage(stage)} line {line}
        </a>
      ))}
    </span>
  );
}
