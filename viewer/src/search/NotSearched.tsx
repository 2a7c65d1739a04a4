import { plural } from "../format";
import type { NotSearched as Gap } from "../queries";
import { Notice } from "../ui/parts";

const NAMES: Record<Gap["what"], string> = { sass: "SASS", passes: "passes" };

/** Says what a search could not cover. `counted` is for a search of several compiles. */
export function NotSearched({ gaps, counted }: { gaps: Gap[]; counted?: boolean }) {
  const what = (gap: Gap) => NAMES[gap.what] + (counted ? ` of ${plural(gap.compiles, "compile")}` : "");
  return (
    <>
      {gaps.map((gap) => (
        <Notice tone="warn">{`Not searched: the ${what(gap)}. Cause: ${gap.why}.`}</Notice>
      ))}
    </>
  );
}
