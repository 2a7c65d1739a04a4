import { useQuery } from "../api";
import { compareJobsUrl, jobUrl } from "../router";
import { Card, Empty, Snippet } from "../ui/parts";
import { Shell } from "../ui/Shell";
import { CompileTable } from "./tables/CompileTable";
import { JobList } from "./tables/JobList";

const LATEST = 10;

export function JobsPage({ query }: { query: URLSearchParams }) {
  const latest = useQuery("compile_page", { size: LATEST }).value;
  return (
    <Shell title="Jobs" crumbs={[]}>
      <JobList
        title="Jobs"
        query={query}
        link={jobUrl}
        empty={latest?.rows.length === 0 && <Welcome />}
        action={<a href={compareJobsUrl(null, null)}>Compare two jobs…</a>}
      />
      {!!latest?.rows.length && (
        <Card title="Latest compiles">
          <CompileTable compiles={latest.rows} variants={latest.variants} withJob />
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
