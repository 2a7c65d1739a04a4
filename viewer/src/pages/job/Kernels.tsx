import type { Loading } from "../../api";
import { bytes, count, duration, launches } from "../../format";
import type { JobOverview, KernelRow, Queries } from "../../queries";
import { compileUrl, update } from "../../router";
import { SearchField } from "../../ui/controls";
import { KernelName } from "../../ui/names";
import { NoRows, Pager, pageNumber } from "../../ui/Pager";
import { Await, Empty, largest, Meter } from "../../ui/parts";
import { GpuRoleBadge, GpuTime, Spills, Troubles } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { type ListProps, listUrl } from "./filters";

type OverviewParameters = Queries["job_overview"]["parameters"];

const LARGEST = "The largest among the kernel's compiles";
const PAGE_SIZE = 100;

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

const sortOf = (query: URLSearchParams) => query.get("sort") ?? "-compile_time";

/** The parameters of `job_overview` that choose the kernels. One more than a page tells whether another follows. */
export function kernelParameters(query: URLSearchParams): Partial<OverviewParameters> {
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

export function Kernels({ job, overview, query, tabs }: ListProps & { overview: Loading<JobOverview> }) {
  const page = pageNumber(query);
  const onFilter = (filter: string | null) => update({ filter, page: null });
  return (
    <>
      <header>
        {tabs}
        <SearchField eager label="Filter kernels" value={query.get("filter")} onValue={onFilter} />
      </header>
      <Await loading={overview}>
        {({ kernels, kernel_count }) => (
          <>
            {kernels.length ? (
              <KernelTable job={job} kernels={kernels.slice(0, PAGE_SIZE)} sort={sortOf(query)} />
            ) : kernel_count ? (
              <NoRows page={page} title="No kernel matches the filter">
                Clear the filter to see all {count(kernel_count)}.
              </NoRows>
            ) : (
              <Empty title="This job has compiled no kernel" />
            )}
            <Pager page={page} more={kernels.length > PAGE_SIZE} />
          </>
        )}
      </Await>
    </>
  );
}

function KernelTable({ job, kernels, sort }: { job: string; kernels: KernelRow[]; sort: string }) {
  const longest = largest(kernels.map((row) => row.compile_ms));
  const columns: Column<KernelRow>[] = [
    {
      title: "Kernel",
      wide: true,
      sort: "kernel",
      cell: (row) => (
        <div class="named">
          <a class="mono" href={compileUrl(row.newest)}>
            <KernelName name={row.kernel} />
          </a>
          <Troubles job={job} kernel={row.kernel} counts={row} />
          {row.gpu_role && <GpuRoleBadge role={row.gpu_role} />}
        </div>
      ),
    },
    {
      title: "Compiles",
      numeric: true,
      sort: "compiles",
      cell: ({ kernel, compiles }) => (
        <a href={listUrl("compiles", { kernel })} title="List them">
          {count(compiles)}
        </a>
      ),
    },
    { title: "Cache hits", numeric: true, sort: "cache_hits", cell: (row) => count(row.cache_hits) },
    {
      title: "Compile time",
      numeric: true,
      sort: "compile_time",
      cell: (row) => (
        <>
          {duration(row.compile_ms)} <Meter share={row.compile_ms / longest} />
        </>
      ),
    },
    {
      title: "Registers",
      numeric: true,
      help: LARGEST,
      sort: "registers",
      cell: (row) => count(row.registers),
    },
    {
      title: "Spills",
      numeric: true,
      help: `Spill stores. ${LARGEST}`,
      sort: "spills",
      cell: (row) => <Spills size={row.spill_store_bytes} />,
    },
    {
      title: "Shared",
      numeric: true,
      help: LARGEST,
      sort: "shared",
      cell: (row) => bytes(row.shared_bytes),
    },
    {
      title: "Launches",
      numeric: true,
      sort: "launches",
      cell: (row) => launches(row.launches, row.launches_complete),
    },
    {
      title: "GPU time",
      numeric: true,
      help: "An estimate: the mean of the timed launches, times the count",
      sort: "gpu_time",
      cell: (row) => <GpuTime ms={row.gpu_total_ms} reading={row.gpu_reading} />,
    },
  ];
  return <Table label="Kernels" rows={kernels} columns={columns} sort={sort} />;
}
