import { useQuery } from "../../api";
import { integer, pageNumber, update } from "../../router";
import { Await } from "../../ui/Await";
import { SearchField } from "../../ui/controls";
import { NoRows, Pager } from "../../ui/Pager";
import { Empty } from "../../ui/parts";
import { AutotuneTable } from "../tables/AutotuneTable";
import { ClearFilters, labelOf, type ListProps, RankAndLabel } from "./filters";

export function Autotunings({ job, query, tabs }: ListProps) {
  const [filter, page] = [query.get("filter"), pageNumber(query)];
  const listed = useQuery("autotune_page", {
    job,
    kernel: filter ?? undefined,
    rank: integer(query, "rank"),
    label: labelOf(query),
    page,
  });
  return (
    <>
      <header>
        {tabs}
        <div class="aside">
          <RankAndLabel query={query} />
          <SearchField
            eager
            label="Filter kernels"
            value={filter}
            onValue={(filter) => update({ filter, page: null })}
          />
        </div>
      </header>
      <Await loading={listed}>
        {({ rows, more, total }) => (
          <>
            {rows.map((autotune) => (
              <AutotuneTable key={autotune.id} autotune={autotune} />
            ))}
            {!total ? (
              <Empty title="No autotuner ran in this job">
                Each run of <code>@triton.autotune</code>, or of Inductor's autotuner, is listed here with its configs.
              </Empty>
            ) : (
              !rows.length && (
                <NoRows page={page} title="No autotuning fits these filters">
                  <ClearFilters tab="autotuning" />
                </NoRows>
              )
            )}
            <Pager page={page} more={more} />
          </>
        )}
      </Await>
    </>
  );
}
