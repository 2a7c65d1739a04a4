import { useQuery } from "../../api";
import { Timeline } from "../../charts/Timeline";
import { count, duration, launches, moment, plural } from "../../format";
import type { JobOverview } from "../../queries";
import { compareJobsUrl, urlWith } from "../../router";
import { Await } from "../../ui/Await";
import { Card, Figures } from "../../ui/parts";
import { Shell } from "../../ui/Shell";
import { StatusCounts } from "../../ui/states";
import { Autotunings } from "./Autotunings";
import { Compiles } from "./Compiles";
import { listUrl } from "./filters";
import { Findings } from "./Findings";
import { IrSearch } from "./IrSearch";
import { Kernels } from "./Kernels";
import { overviewParameters, tabOf, TABS } from "./overview";

export function JobPage({ job, query }: { job: string; query: URLSearchParams }) {
  const loading = useQuery("job_overview", overviewParameters(job, query));
  // Only the parts that depend on the parameters are dimmed while the next answer loads.
  return (
    <Shell title={job} crumbs={[[job]]}>
      {!loading.value && (
        <div class="heading">
          <h1>
            <bdi>{job}</bdi>
          </h1>
        </div>
      )}
      <Await loading={{ ...loading, stale: false }}>
        {(overview) => <Job overview={overview} stale={loading.stale} query={query} />}
      </Await>
    </Shell>
  );
}

function Job({ overview, stale, query }: { overview: JobOverview; stale: boolean; query: URLSearchParams }) {
  const { job, totals } = overview;
  const tab = tabOf(query);
  const tabs = (
    <nav class="tabs" aria-label="Lists">
      {Object.entries(TABS).map(([name, text]) => (
        <a href={listUrl(name)} aria-current={name === tab} data-replace>
          {text}
        </a>
      ))}
    </nav>
  );
  return (
    <>
      <div class="heading">
        <div>
          <h1>
            <bdi>{job}</bdi> <StatusCounts job={job} counts={totals} />
          </h1>
          <p class="muted">
            Started {moment(overview.start_us)}
            {overview.ranks > 0 && ` · ${plural(overview.ranks, "rank")}`}
            {overview.pending > 0 && ` · ${plural(overview.pending, "compile")} waiting for replay`}
            {" · "}
            <a href={compareJobsUrl(null, job)}>Compare with an earlier job…</a>
          </p>
        </div>
        <Figures
          of={[
            ["Kernels", count(overview.kernel_count)],
            ["Compiles", count(totals.compiles)],
            ["Interpreted launches", totals.interpreted > 0 && count(totals.interpreted)],
            ["Cache hits", count(totals.cache_hits)],
            ["Compile time", duration(totals.compile_ms)],
            ["Launches", totals.launches > 0 && launches(totals.launches, totals.launches_complete)],
            ["GPU time", totals.gpu_total_ms > 0 && `${totals.all_timed ? "≈" : "≥"} ${duration(totals.gpu_total_ms)}`],
          ]}
        />
      </div>
      {/* Asked for only now, since the collector would work on both at once and the overview would come later. */}
      <Findings job={job} />
      <Card title="Timeline" aside={<Zoom query={query} />}>
        <Timeline timeline={overview.timeline} origin={overview.start_us} />
      </Card>
      <section class="card" id="list">
        {tab === "compiles" ? (
          <Compiles job={job} query={query} tabs={tabs} />
        ) : tab === "autotuning" ? (
          <Autotunings job={job} query={query} tabs={tabs} />
        ) : tab === "search" ? (
          <IrSearch job={job} query={query} tabs={tabs} />
        ) : (
          <Kernels job={job} overview={{ value: overview, stale }} query={query} tabs={tabs} />
        )}
      </section>
    </>
  );
}

function Zoom({ query }: { query: URLSearchParams }) {
  if (!query.has("since") && !query.has("first_rank")) return <span class="muted">Drag to zoom</span>;
  return <a href={urlWith({ since: null, until: null, first_rank: null, last_rank: null })}>Show the whole job</a>;
}
