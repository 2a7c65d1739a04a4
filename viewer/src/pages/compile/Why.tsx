/** What `why` says of a compile. */
import type { Loading } from "../../api";
import { duration, shortId } from "../../format";
import type { Compile, CompileDetail, Reason, Why as Answer } from "../../queries";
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
  return (
    <Card title={compile.cache === "hit" ? "Why it was loaded" : "Why it was compiled"}>
      <Await loading={why}>
        {(answer) => (
          <>
            <Reasons summary={answer.summary} reasons={answer.reasons} />
            {answer.earlier && <Earlier compile={compile} earlier={answer.earlier} answer={answer} />}
            {answer.variant_reasons.length > 0 && (
              <Reasons
                summary={`Its process needed this variant because ${answer.variant_reasons.map((each) => each.summary).join(", and ")}.`}
                reasons={answer.variant_reasons}
              />
            )}
          </>
        )}
      </Await>
    </Card>
  );
}

function Reasons({ summary, reasons }: { summary: string; reasons: Reason[] }) {
  const changes = reasons.filter((reason) => reason.before !== null);
  const advice = new Map(reasons.map((reason) => [reason.advice, reason.checked]));
  return (
    <>
      <p>
        <Prose text={summary} />
      </p>
      {changes.length > 1 && (
        <Facts code of={changes.map(({ kind, name, before, after }) => [name ?? kind, `${before} → ${after}`])} />
      )}
      {[...advice].map(([text, checked]) => (
        <Advice text={text} checked={checked} />
      ))}
    </>
  );
}

function Earlier({ compile, earlier, answer }: { compile: Compile; earlier: Compile; answer: Answer }) {
  const notes = [
    useVariants([earlier.id])[earlier.id],
    shortId(earlier.id),
    earlier.job !== compile.job
      ? `in the job ${earlier.job}`
      : earlier.rank !== null && earlier.rank !== compile.rank && `on rank ${earlier.rank}`,
    answer.identical_code && "identical code",
    answer.seconds_lost > 0 && `${duration(answer.seconds_lost * 1000)} lost`,
  ];
  return (
    <p class="row">
      {[earlier, compile].every(hasIr) ? (
        <a href={compareUrl(earlier.id, compile.id)}>Compare with the earlier compile</a>
      ) : (
        <a href={compileUrl(earlier.id)}>The earlier compile</a>
      )}
      <span class="muted">{notes.filter(Boolean).join(" · ")}</span>
    </p>
  );
}
