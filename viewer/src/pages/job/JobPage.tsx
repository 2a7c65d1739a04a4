import { useQuery } from "../../api";
import { Timeline } from "../../charts/Timeline";
import { count, duration, moment, plural } from "../../format";
import type { JobOverview, KernelRow } from "../../queries";
import { integer, url, urlWith } from "../../router";
import { Await, Card, Figures, useTitle } from "../../ui/parts";
import { Shell } from "../../ui/Shell";
import { Troubles } from "../JobsPage";
import { Autotunings } from "./Autotunings";
import { Compiles } from "./Compiles";
import { listUrl } from "./filters";
import { Findings } from "./Findings";
import { Kernels } from "./Kernels";
import { IrSearch } from "./IrSearch";

const TABS = { kernels: "Kernels", compiles: "Compiles", autotuning: "Autotuning", search: "Search IR" };

const total = ({ kernels }: JobOverview, of: (row: KernelRow) => number | null) =>
  kernels.reduce((sum, row) => sum + (of(row) ?? 0), 0);

export function JobPage({ job, query }: { job: string; query: URLSearchParams }) {
  useTitle(job);
  const window = {
    since_us: integer(query, "since"),
    until_us: integer(query, "until"),
    first_rank: integer(query, "first_rank"),
    last_rank: integer(query, "last_rank"),
  };
  const overview = useQuery("job_overview", { job, ...window });
  return (
    <Shell crumbs={[[job]]}>
      <Await loading={overview}>{(value) => <Job overview={value} query={query} />}</Await>
    </Shell>
  );
}

function Job({ overview, query }: { overview: JobOverview; query: URLSearchParams }) {
  const { job } = overview;
  const compiles = total(overview, (row) => row.compiles);
  const [failed, running] = [total(overview, (row) => row.failed), total(overview, (row) => row.running)];
  const launches = total(overview, (row) => row.launches);
  const gpuMs = total(overview, (row) => row.gpu_total_ms);
  const allTimed = overview.kernels.every((row) => !row.launches || row.gpu_reading !== null);
  const tab = query.get("tab") ?? "kernels";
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
            <bdi>{job}</bdi>{" "}
            <Troubles job={job} counts={{ failed, running, lost: total(overview, (row) => row.lost) }} />
          </h1>
          <p class="muted">
            Started {moment(overview.start_us)}
            {overview.ranks > 0 && ` · ${plural(overview.ranks, "rank")}`}
            {overview.pending > 0 && ` · ${plural(overview.pending, "compile")} waiting for replay`}
            {" · "}
            <a href={url("compare/jobs", { after: job })}>Compare with an earlier job…</a>
          </p>
        </div>
        <Figures
          of={[
            ["Kernels", count(overview.kernels.length)],
            ["Compiles", count(compiles)],
            ["Cache hits", count(total(overview, (row) => row.cache_hits))],
            ["Compile time", duration(total(overview, (row) => row.compile_ms))],
            [
              "Launches",
              launches > 0 && (overview.kernels.every((row) => row.launches_complete) ? "" : "≥ ") + count(launches),
            ],
            ["GPU time", gpuMs > 0 && `${allTimed ? "≈" : "≥"} ${duration(gpuMs)}`],
          ]}
        />
      </div>
      <Findings job={job} />
      <Card title="Timeline" aside={<Zoom query={query} />}>
        <Timeline timeline={overview.timeline} origin={overview.start_us} />
      </Card>
      <section class="card">
        {tab === "compiles" ? (
          <Compiles job={job} query={query} tabs={tabs} />
        ) : tab === "autotuning" ? (
          <Autotunings job={job} query={query} tabs={tabs} />
        ) : tab === "search" ? (
          <IrSearch job={job} query={query} tabs={tabs} />
        ) : (
          <Kernels job={job} kernels={overview.kernels} query={query} tabs={tabs} />
        )}
      </section>
    </>
  );
}

function Zoom({ query }: { query: URLSearchParams }) {
  if (!query.has("since") && !query.has("first_rank")) return <span class="muted">Drag to zoom</span>;
  return <a href={urlWith({ since: null, until: null, first_rank: null, last_rank: null })}>Show the whole job</a>;
}
