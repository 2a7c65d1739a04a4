import { call, useQuery } from "../../api";
import type { CompileDetail } from "../../queries";
import { compileUrl, go, jobListUrl } from "../../router";
import { describeCompile, useVariants } from "../../ui/names";
import { sameStep, stepsOf } from "../passes/steps";

const MOST_SIBLINGS = 50;

/** Goes to another compile of the kernel, and keeps as much of the view as means the same there. */
async function goToSibling(compile: CompileDetail, id: string, tab?: string): Promise<void> {
  const query = new URLSearchParams(location.search);
  let changes = {};
  if (tab === "passes") {
    // An error shows on the other compile's page.
    changes = sameStep(query, stepsOf(compile), await call("show", { id }).then(stepsOf, () => []));
  } else if (tab === "lines" && query.get("pane") !== "python") {
    changes = { pane: null, line: null };
  }
  go(compileUrl(id, tab, { ...Object.fromEntries(query), ...changes }), { arrival: "alike" });
}

/** The kernel's other compiles in the job, one choice away. */
export function Siblings({ compile, tab }: { compile: CompileDetail; tab?: string }) {
  const { id, job, kernel } = compile;
  const listed = useQuery("compile_page", job === null ? null : { job, kernel, size: MOST_SIBLINGS }).value;
  const found = listed?.rows.filter((each) => each.kernel === kernel).reverse() ?? []; // a name may also read as a glob
  const isListed = !listed || id in listed.variants;
  const variants = { ...useVariants(isListed ? [] : [id]), ...listed?.variants };
  if (found.length < 2) return <span class="muted">{describeCompile(compile, variants[id])}</span>;
  const choose = (chosen: string) =>
    chosen ? goToSibling(compile, chosen, tab) : go(jobListUrl(job!, "compiles", { kernel }));
  return (
    <select aria-label="This kernel's compiles" value={id} onChange={(event) => choose(event.currentTarget.value)}>
      {(isListed ? found : [compile, ...found]).map((each) => (
        <option value={each.id}>
          {describeCompile(each.id === id ? compile : each, variants[each.id])}
          {each.id !== id && each.status !== "ok" && ` · ${each.rejected ? "rejected" : each.status}`}
        </option>
      ))}
      {listed?.more && <option value="">All its compiles…</option>}
    </select>
  );
}
