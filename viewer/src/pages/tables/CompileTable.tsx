import { count, duration, launches, moment, shortId, UNKNOWN } from "../../format";
import type { Compile } from "../../queries";
import { compileUrl, jobUrl } from "../../router";
import { KernelName, Labels, Variant } from "../../ui/names";
import { GpuTime, PassesBadge, Spills, StatusBadge } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";

interface Props {
  compiles: Compile[];
  /** What sets each compile's variant apart, by id. */
  variants: Record<string, string>;
  sort?: string;
  withJob?: boolean;
  /** Where a row leads; by default to its compile. */
  link?: (compile: Compile) => string;
}

const JOB: Column<Compile> = {
  title: "Job",
  cell: ({ job }) =>
    job ? (
      <a class="cut" href={jobUrl(job)}>
        {job}
      </a>
    ) : (
      UNKNOWN
    ),
};

const COSTS: Column<Compile>[] = [
  { title: "Regs", numeric: true, sort: "regs", cell: (c) => count(c.registers) },
  {
    title: "Spills",
    numeric: true,
    sort: "spills",
    cell: (c) => <Spills size={c.spill_store_bytes} />,
  },
  { title: "Launches", numeric: true, sort: "launches", cell: (c) => launches(c.launches, c.launches_complete) },
  {
    title: "Per launch",
    numeric: true,
    help: "Median GPU time",
    sort: "per_launch",
    cell: (c) => <GpuTime ms={c.gpu_median_us && c.gpu_median_us / 1000} reading={c.gpu_reading} />,
  },
];

export function CompileTable({ compiles, variants, sort, withJob, link = ({ id }) => compileUrl(id) }: Props) {
  const columns: Column<Compile>[] = [
    {
      title: "Kernel",
      wide: true,
      sort: "kernel",
      cell: (c) => (
        <>
          <div class="named">
            <a class="mono" href={link(c)}>
              <KernelName name={c.kernel} />
            </a>
            <Variant name={variants[c.id]} />
          </div>
          <Labels labels={c.labels} job={c.job} />
        </>
      ),
    },
    {
      title: "Id",
      cell: (c) => (
        <a class="mono" href={link(c)}>
          {shortId(c.id)}
        </a>
      ),
    },
    ...(withJob ? [JOB] : []),
    { title: "Status", sort: "status", cell: (c) => <StatusBadge compile={c} /> },
    { title: "Passes", sort: "passes", cell: (c) => <PassesBadge compile={c} /> },
    { title: "Cache", sort: "cache", cell: (c) => c.cache ?? UNKNOWN },
    { title: "Target", sort: "target", cell: (c) => c.target ?? UNKNOWN },
    { title: "Rank", numeric: true, sort: "rank", cell: (c) => c.rank ?? UNKNOWN },
    { title: "Started", numeric: true, sort: "started", cell: (c) => moment(c.start_us) },
    { title: "Time", numeric: true, sort: "time", cell: (c) => duration(c.duration_ms) },
    ...(withJob ? [] : COSTS),
  ];
  return <Table label="Compiles" rows={compiles} columns={columns} sort={sort} />;
}
