import { useQuery } from "../api";
import { count, duration, moment } from "../format";
import type { Job } from "../queries";
import { jobUrl, update } from "../router";
import { SearchField } from "../ui/controls";
import { Await, Badge, Card, Empty, Snippet, useTitle } from "../ui/parts";
import { Shell } from "../ui/Shell";
import { type Column, Table } from "../ui/Table";
import { CompileTable } from "./CompileTable";

const LATEST = 10;

const COLUMNS: Column<Job>[] = [
  { title: "Job", wide: true, key: (job) => job.name, cell: (job) => <a href={jobUrl(job.name)}>{job.name}</a> },
  { title: "Status", key: (job) => -job.failed, cell: (job) => <Troubles {...job} /> },
  { title: "Started", numeric: true, key: (job) => job.start_us, cell: (job) => moment(job.start_us) },
  { title: "Ranks", numeric: true, key: (job) => job.ranks, cell: (job) => count(job.ranks || null) },
  { title: "Compiles", numeric: true, key: (job) => job.compiles, cell: (job) => count(job.compiles) },
  { title: "Compile time", numeric: true, key: (job) => job.compile_ms, cell: (job) => duration(job.compile_ms) },
];

export function Troubles({ failed, running, lost = 0 }: { failed: number; running: number; lost?: number }) {
  return (
    <>
      {failed > 0 && <Badge tone="bad">{count(failed)} failed</Badge>}
      {running > 0 && <Badge tone="busy">{count(running)} running</Badge>}
      {lost > 0 && <Badge tone="warn">{count(lost)} lost</Badge>}
    </>
  );
}

export function JobsPage({ query }: { query: URLSearchParams }) {
  useTitle("Jobs");
  const jobs = useQuery("jobs", {}, () => true);
  const latest = useQuery("compiles", { limit: LATEST }, () => true);
  const filter = query.get("filter");
  const field = <SearchField eager label="Filter jobs" value={filter} onValue={(filter) => update({ filter })} />;
  return (
    <Shell crumbs={[]}>
      <Await loading={jobs}>
        {(all) => {
          if (!all.length) return latest.value?.length === 0 && <Welcome />;
          const rows = all.filter((job) => job.name.toLowerCase().includes(filter?.toLowerCase() ?? ""));
          return (
            <Card title="Jobs" aside={field}>
              {rows.length ? (
                <Table label="Jobs" rows={rows} columns={COLUMNS} sort={query.get("sort") ?? "-started"} page={25} />
              ) : (
                <Empty title="No job matches the filter">Clear the filter to see all {count(all.length)}.</Empty>
              )}
            </Card>
          );
        }}
      </Await>
      {!!latest.value?.length && (
        <Card title="Latest compiles">
          <CompileTable compiles={latest.value.toReversed()} withJob />
        </Card>
      )}
    </Shell>
  );
}

function Welcome() {
  return (
    <Empty title="No compiles yet">
      <p>Trace a job, and it appears here by itself:</p>
      <Snippet text="triton-trace run -- python train.py" />
      <p>Or trace a few real kernels, with or without a GPU:</p>
      <Snippet text="triton-trace demo" />
      <p class="muted">
        A job must write to the folder that this viewer reads (<code>TRITON_TRACE_DIR</code>), or send to this collector
        (<code>TRITON_TRACE_ENDPOINT</code>).
      </p>
    </Empty>
  );
}
