import { useMemo } from "preact/hooks";
import { bytes, count, duration, launches } from "../../format";
import type { KernelRow } from "../../queries";
import { compileUrl, update } from "../../router";
import { SearchField } from "../../ui/controls";
import { KernelName } from "../../ui/names";
import { Empty, largest, Meter } from "../../ui/parts";
import { GpuRoleBadge, GpuTime } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { Spills } from "../CompileTable";
import { Troubles } from "../JobsPage";
import { type ListProps, listUrl } from "./filters";

const LARGEST = "The largest among the kernel's compiles";

export function Kernels({ job, kernels, query, tabs }: ListProps & { kernels: KernelRow[] }) {
  const filter = query.get("filter");
  const rows = useMemo(
    () => kernels.filter((row) => row.kernel.toLowerCase().includes(filter?.toLowerCase() ?? "")),
    [kernels, filter],
  );
  const longest = largest(kernels.map((row) => row.compile_ms));
  const columns: Column<KernelRow>[] = [
    {
      title: "Kernel",
      wide: true,
      key: (row) => row.kernel,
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
      key: (row) => row.compiles,
      cell: ({ kernel, compiles }) => (
        <a href={listUrl("compiles", { kernel })} title="List them">
          {count(compiles)}
        </a>
      ),
    },
    { title: "Cache hits", numeric: true, key: (row) => row.cache_hits, cell: (row) => count(row.cache_hits) },
    {
      title: "Compile time",
      numeric: true,
      key: (row) => row.compile_ms,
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
      key: (row) => row.registers,
      cell: (row) => count(row.registers),
    },
    {
      title: "Spills",
      numeric: true,
      help: `Spill stores. ${LARGEST}`,
      key: (row) => row.spill_store_bytes,
      cell: (row) => <Spills size={row.spill_store_bytes} />,
    },
    {
      title: "Shared",
      numeric: true,
      help: LARGEST,
      key: (row) => row.shared_bytes,
      cell: (row) => bytes(row.shared_bytes),
    },
    {
      title: "Launches",
      numeric: true,
      key: (row) => row.launches,
      cell: (row) => launches(row.launches, row.launches_complete),
    },
    {
      title: "GPU time",
      numeric: true,
      help: "An estimate: the mean of the timed launches, times the count",
      key: (row) => row.gpu_total_ms,
      cell: (row) => <GpuTime ms={row.gpu_total_ms} reading={row.gpu_reading} />,
    },
  ];
  return (
    <>
      <header>
        {tabs}
        <SearchField eager label="Filter kernels" value={filter} onValue={(filter) => update({ filter })} />
      </header>
      {rows.length ? (
        <Table label="Kernels" rows={rows} columns={columns} sort={query.get("sort") ?? "-compile_time"} />
      ) : (
        <Empty title="No kernel matches the filter">Clear the filter to see all {count(kernels.length)}.</Empty>
      )}
    </>
  );
}
