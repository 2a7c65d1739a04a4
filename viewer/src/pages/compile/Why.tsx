/** What `why` says of a compile. */
import type { Loading } from "../../api";
import { duration, shortId } from "../../format";
import type { Compile, CompileDetail, Why as Answer } from "../../queries";
import { compareUrl, compileUrl } from "../../router";
import { Await } from "../../ui/Await";
import { useVariants } from "../../ui/names";
import { Advice, Card, Facts, Prose } from "../../ui/parts";
import { FindingItem } from "../findings/FindingItem";

const hasIr = ({ stage }: Compile) => stage !== "options" && stage !== "source";

/** The errors among the findings of `why`, such as a cache hit on stale code. The compile's status does not show them. */
export function WrongCode({ compile, why }: { compile: CompileDetail; why: Answer }) {
  const errors = why.findings.filter((finding) => finding.severity === "error");
  return errors.length > 0 && !compile.error ? (
    <Card tone="bad" title="The cache gave it wrong code">
      <div class="findings">
        {errors.map((finding) => (
          <FindingItem finding={finding} among={errors} job={compile.job} compile={compile} />
        ))}
      </div>
    </Card>
  ) : null;
}

export function Why({ compile, why }: { compile: CompileDetail; why: Loading<Answer> }) {
  const variants = useVariants(why.value?.earlier ? [why.value.earlier.id] : []);
  return (
    <Card title={compile.cache === "hit" ? "Why it was loaded" : "Why it was compiled"}>
      <Await loading={why}>
        {({ summary, reasons, variant_reasons, earlier, seconds_lost, identical_code }) => {
          const changes = [...reasons, ...variant_reasons].filter((reason) => reason.before !== null);
          const advice = new Set([...reasons, ...variant_reasons].flatMap((reason) => reason.advice ?? []));
          return (
            <>
              <p>
                <Prose text={summary} />
              </p>
              {changes.length > 1 && (
                <Facts
                  code
                  of={changes.map(({ kind, name, before, after }) => [name ?? kind, `${before} → ${after}`])}
                />
              )}
              {[...advice].map((text) => (
                <Advice text={text} />
              ))}
              {earlier && (
                <p class="row">
                  {[earlier, compile].every(hasIr) ? (
                    <a href={compareUrl(earlier.id, compile.id)}>Compare with the earlier compile</a>
                  ) : (
                    <a href={compileUrl(earlier.id)}>The earlier compile</a>
                  )}
                  <span class="muted">
                    {variants[earlier.id] && `${variants[earlier.id]} · `}
                    {shortId(earlier.id)}
                    {identical_code && " · identical code"}
                    {seconds_lost > 0 && ` · ${duration(seconds_lost * 1000)} lost`}
                  </span>
                </p>
              )}
            </>
          );
        }}
      </Await>
    </Card>
  );
}
