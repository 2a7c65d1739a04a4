/** The findings of `explain` about a compile's code. */
import type { Loading } from "../../api";
import type { CompileDetail, Explanation } from "../../queries";
import { Await } from "../../ui/Await";
import { Card, Notice, Prose } from "../../ui/parts";
import { FindingItem } from "../findings/FindingItem";
import { aboutTheCode } from "../findings/kinds";

export function CodeFindings({ compile, explained }: { compile: CompileDetail; explained: Loading<Explanation> }) {
  const { value } = explained;
  if (
    compile.status !== "ok" &&
    !explained.error &&
    !value?.figures.stages.length &&
    !aboutTheCode(value?.findings ?? []).length
  )
    return null;
  return (
    <Card title="What holds it back">
      {compile.slowdown?.end_us === null && (
        <Notice tone="warn">
          Its launches began to take {(compile.slowdown.slow_us / compile.slowdown.usual_us).toFixed(1)} times as long.
          Launches, below, has the times.
        </Notice>
      )}
      <Await loading={explained}>
        {({ findings: all, figures: { not_examined } }) => {
          const findings = aboutTheCode(all);
          return (
            <div class="findings">
              {findings.every((finding) => finding.severity === "info") && (
                <p>
                  No findings about its code{findings.length > 0 && " to act on"}
                  {not_examined.length > 0 && ", in what was examined"}.
                </p>
              )}
              {findings.map((finding) => (
                <FindingItem finding={finding} among={findings} job={compile.job} compile={compile} />
              ))}
              {not_examined.map((note) => (
                <p class="muted">
                  <Prose text={note} />
                </p>
              ))}
            </div>
          );
        }}
      </Await>
    </Card>
  );
}
