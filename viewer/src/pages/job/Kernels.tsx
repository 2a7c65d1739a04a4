import type { Loading } from "../../api";
import { largest } from "../../charts/scales";
import { bytes, count, duration, launches } from "../../format";
import type { JobOverview, KernelRow } from "../../queries";
import { AT_LIST, compileUrl, pageNumber, update } from "../../router";
import { Await } from "../../ui/Await";
import { SearchField } from "../../ui/controls";
import { KernelName } from "../../ui/names";
import { NoRows, Pager } from "../../ui/Pager";
import { Empty, Meter } from "../../ui/parts";
import { GpuRoleBadge, GpuTime, Spills, StatusCounts } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { type ListProps, listUrl } from "./filters";
import { PAGE_SIZE, sortOf } from "./overview";

const LARGEST = "The largest among the kernel's compiles";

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
          <StatusCounts job={job} kernel={row.kernel} counts={row} />
          {row.gpu_role && <GpuRoleBadge role={row.gpu_role} />}
        </div>
      ),
    },
    {
      title: "Compiles",
      numeric: true,
      sort: "compiles",
      cell: ({ kernel, compiles, interpreted }) => (
        <a href={listUrl("compiles", { kernel }) + AT_LIST} title="List them">
          {count(compiles)}
          {interpreted > 0 && ` + ${count(interpreted)} interpreted`}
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
          {duration(row.compile_ms)} <Meter share={row.compile_ms && row.compile_ms / longest} />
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
