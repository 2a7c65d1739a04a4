import { useQuery } from "../../api";
import { duration } from "../../format";
import type { Compile, CompileDetail } from "../../queries";
import { go, jobUrl } from "../../router";
import { useVariants } from "../../ui/names";
import { goToSibling } from "./sibling";

const MOST_SIBLINGS = 50;

/** Tells a compile from its kernel's others: first by its variant, then by where and how it ran. */
export function summary({ target, cache, rank, duration_ms }: Compile, variant?: string): string {
  const parts = [
    variant,
    !variant?.includes(target ?? "") && target,
    cache && `cache ${cache}`,
    rank !== null && `rank ${rank}`,
    duration(duration_ms),
  ];
  return parts.filter(Boolean).join(" · ");
}

/** The kernel's other compiles in the job, one choice away. */
export function Siblings({ compile, tab }: { compile: CompileDetail; tab?: string }) {
  const { id, job, kernel } = compile;
  const listed = useQuery("compile_page", job === null ? null : { job, kernel, size: MOST_SIBLINGS }).value;
  const found = listed?.rows.filter((each) => each.kernel === kernel).reverse() ?? []; // a name may also read as a glob
  const isListed = !listed || id in listed.variants;
  const variants = { ...useVariants(isListed ? [] : [id]), ...listed?.variants };
  if (found.length < 2) return <span class="muted">{summary(compile, variants[id])}</span>;
  const choose = (chosen: string) =>
    chosen ? goToSibling(compile, chosen, tab) : go(jobUrl(job!, { tab: "compiles", kernel }));
  return (
    <select aria-label="This kernel's compiles" value={id} onChange={(event) => choose(event.currentTarget.value)}>
      {(isListed ? found : [compile, ...found]).map((each) => (
        <option value={each.id}>
          {summary(each.id === id ? compile : each, variants[each.id])}
          {each.id !== id && each.status !== "ok" && ` · ${each.rejected ? "rejected" : each.status}`}
        </option>
      ))}
      {listed?.more && <option value="">All its compiles…</option>}
    </select>
  );
}
