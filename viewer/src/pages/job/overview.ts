/** What a job's page asks `job_overview` for. It imports no component, so that early.ts can use it. */
import type { Queries } from "../../queries";
import { integer, pageNumber } from "../../router";

type OverviewParameters = Queries["job_overview"]["parameters"];

export const TABS = { kernels: "Kernels", compiles: "Compiles", autotuning: "Autotuning", search: "Search IR" };

export function tabOf(query: URLSearchParams): string {
  const asked = query.get("tab") ?? "";
  return Object.hasOwn(TABS, asked) ? asked : "kernels";
}

export const PAGE_SIZE = 100;

/** The field behind each column's name in the address. */
const FIELDS: Record<string, OverviewParameters["sort"]> = {
  kernel: "kernel",
  compiles: "compiles",
  cache_hits: "cache_hits",
  compile_time: "compile_ms",
  registers: "registers",
  spills: "spill_store_bytes",
  shared: "shared_bytes",
  launches: "launches",
  gpu_time: "gpu_total_ms",
};

export const sortOf = (query: URLSearchParams) => query.get("sort") ?? "-compile_time";

/** The parameters that choose the kernels. One more than a page tells whether another follows. */
function kernelParameters(query: URLSearchParams): Partial<OverviewParameters> {
  const sort = FIELDS[sortOf(query).replace("-", "")];
  return {
    kernel: query.get("filter") ?? undefined,
    sort,
    // By itself, the collector sorts names up and figures down.
    reverse: sortOf(query).startsWith("-") === (sort === "kernel"),
    limit: PAGE_SIZE + 1,
    offset: (pageNumber(query) - 1) * PAGE_SIZE,
  };
}

export const overviewParameters = (job: string, query: URLSearchParams): OverviewParameters => ({
  job,
  since_us: integer(query, "since"),
  until_us: integer(query, "until"),
  first_rank: integer(query, "first_rank"),
  last_rank: integer(query, "last_rank"),
  ...kernelParameters(tabOf(query) === "kernels" ? query : new URLSearchParams()),
});
