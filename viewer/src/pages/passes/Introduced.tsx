/** The answer to "Which pass introduced this text?". */
import type { Loading } from "../../api";
import { plural } from "../../format";
import type { Introduction, Turn } from "../../queries";
import { urlWith } from "../../router";
import { NotSearched } from "../../search/NotSearched";
import { Notice } from "../../ui/parts";
import { findStep, type Step, stepName, stepParameters } from "./steps";

export const stepOfTurn = (steps: Step[], turn: Turn) => findStep(steps, turn.pass_index, turn.stage);

export function Introduced({
  loading: { value, error, stale },
  steps,
}: {
  loading: Loading<Introduction>;
  steps: Step[];
}) {
  if (error) return <Notice tone="bad">{error.message}</Notice>;
  if (!value || stale) return <Notice>Searching…</Notice>;
  const { first, passes_known, not_searched } = value;
  const step = first ? stepOfTurn(steps, first) : undefined;
  const searched = not_searched.length
    ? "text that was searched"
    : `${passes_known ? "pass or " : ""}stage of this compile`;
  return (
    <>
      {first ? (
        <Notice tone="good">
          {first.pass_name ? "Introduced by " : "First seen in the "}
          <a href={step && urlWith(stepParameters(step))} data-replace>
            {first.pass_name ?? (step ? stepName(step) : first.stage)}
          </a>
          , on {plural(first.count, "line")}.
        </Notice>
      ) : (
        <Notice tone="warn">No {searched} holds that text.</Notice>
      )}
      {/* What comes after the first match cannot have introduced it. */}
      <NotSearched gaps={not_searched.filter((gap) => !first || gap.what === "passes")} />
    </>
  );
}
