import { useQuery } from "../../api";
import type { Compile, Queries } from "../../queries";
import { integer, pageNumber, update } from "../../router";
import { Await } from "../../ui/Await";
import { SearchField, Select } from "../../ui/controls";
import { NoRows, Pager } from "../../ui/Pager";
import { CompileTable } from "../tables/CompileTable";
import { ClearFilters, labelOf, type ListProps, RankAndLabel } from "./filters";

type Outcome = Queries["compile_page"]["parameters"]["outcome"];

const OUTCOMES: Record<NonNullable<Outcome> | "", string> = {
  "": "Any status",
  ok: "ok",
  failed: "failed or crashed",
  crashed: "crashed",
  rejected: "rejected by the autotuner",
  running: "running",
  lost: "lost",
};
const CACHES = { "": "Hits and misses", miss: "Cache misses", hit: "Cache hits" };

export function Compiles({ job, query, tabs }: ListProps) {
  const [kernel, status, cache] = [query.get("kernel"), query.get("status"), query.get("cache")];
  const [sort, page] = [query.get("sort") ?? "-started", pageNumber(query)];
  const listed = useQuery("compile_page", {
    job,
    kernel,
    outcome: status as Outcome,
    cache: cache as Compile["cache"],
    rank: integer(query, "rank"),
    label: labelOf(query),
    sort,
    page,
  });
  return (
    <>
      <header>
        {tabs}
        <div class="aside">
          <Select name="status" label="Status" value={status ?? ""} options={OUTCOMES} />
          <Select name="cache" label="Cache" value={cache ?? ""} options={CACHES} />
          <RankAndLabel query={query} />
          <SearchField
            label="Kernel name or glob"
            value={kernel}
            onValue={(kernel) => update({ kernel, page: null })}
          />
        </div>
      </header>
      <Await loading={listed}>
        {({ rows, variants, more }) => (
          <>
            {rows.length ? (
              <CompileTable compiles={rows} variants={variants} sort={sort} />
            ) : (
              <NoRows page={page} title="No compile fits these filters">
                {kernel && (
                  <p>
                    A name must be whole; <code>*gemm*</code> finds a part.
                  </p>
                )}
                <ClearFilters tab="compiles" />
              </NoRows>
            )}
            <Pager page={page} more={more} />
          </>
        )}
      </Await>
    </>
  );
}
