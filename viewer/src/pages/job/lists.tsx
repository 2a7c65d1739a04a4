/** A job's tabs beside its kernels. */
import type { ComponentChild } from "preact";
import { useQuery } from "../../api";
import { Highlighted } from "../../code/Highlighted";
import { languageOfStage } from "../../code/languages";
import { count, plural, shortId } from "../../format";
import type { Compile, Match } from "../../queries";
import { compileUrl, integer, update } from "../../router";
import { SearchField, Select, Switch } from "../../ui/controls";
import { Await, Empty } from "../../ui/parts";
import { AutotuneTable } from "../Autotunes";
import { CompileTable } from "../CompileTable";

interface Props {
  job: string;
  query: URLSearchParams;
  tabs: ComponentChild;
}

const MOST_COMPILES = 2000;
const MOST_AUTOTUNES = 30;
const STATUSES = { "": "Any status", ok: "ok", failed: "failed", crashed: "crashed", running: "running", lost: "lost" };
const CACHES = { "": "Hits and misses", miss: "Cache misses", hit: "Cache hits" };

export function Compiles({ job, query, tabs }: Props) {
  const [kernel, status, cache] = [query.get("kernel"), query.get("status"), query.get("cache")];
  const rank = integer(query, "rank");
  const compiles = useQuery(
    "compiles",
    {
      job,
      kernel,
      status: status as Compile["status"] | null,
      cache: cache as Compile["cache"],
      rank,
      limit: MOST_COMPILES,
    },
    () => true,
  );
  return (
    <>
      <header>
        {tabs}
        <div class="aside">
          <Select name="status" label="Status" value={status ?? ""} options={STATUSES} />
          <Select name="cache" label="Cache" value={cache ?? ""} options={CACHES} />
          <input
            type="number"
            min={0}
            aria-label="Rank"
            placeholder="Rank"
            value={rank ?? ""}
            onInput={(event) => update({ rank: event.currentTarget.value || null })}
          />
          <SearchField label="Kernel name or glob" value={kernel} onValue={(kernel) => update({ kernel })} />
        </div>
      </header>
      <Await loading={compiles}>
        {(rows) => (
          <>
            {rows.length === MOST_COMPILES && (
              <p class="muted">These are the newest {count(MOST_COMPILES)}. Filter to see others.</p>
            )}
            {rows.length ? (
              <CompileTable compiles={rows} sort={query.get("sort") ?? "-started"} />
            ) : (
              <Empty title="No compile fits these filters">
                A name must be whole; <code>*gemm*</code> finds a part.
              </Empty>
            )}
          </>
        )}
      </Await>
    </>
  );
}

export function Autotunings({ job, query, tabs }: Props) {
  const autotunes = useQuery("autotunes", { job }, () => true);
  const filter = query.get("filter");
  return (
    <>
      <header>
        {tabs}
        <SearchField eager label="Filter kernels" value={filter} onValue={(filter) => update({ filter })} />
      </header>
      <Await loading={autotunes}>
        {(all) => {
          const rows = all.filter(({ kernel }) => kernel.toLowerCase().includes(filter?.toLowerCase() ?? ""));
          if (!all.length) {
            return (
              <Empty title="No autotuner ran in this job">
                Each run of <code>@triton.autotune</code>, or of Inductor's autotuner, is listed here with its configs.
              </Empty>
            );
          }
          return (
            <>
              {rows.slice(0, MOST_AUTOTUNES).map((autotune) => (
                <AutotuneTable key={autotune.id} autotune={autotune} />
              ))}
              {(rows.length > MOST_AUTOTUNES || !rows.length) && (
                <p class="muted">
                  {Math.min(rows.length, MOST_AUTOTUNES)} of {count(all.length)} shown. Change the filter to see others.
                </p>
              )}
            </>
          );
        }}
      </Await>
    </>
  );
}

export function IrSearch({ job, query, tabs }: Props) {
  const text = query.get("text");
  const [passes, anyCase] = [query.has("passes"), query.has("any_case")];
  const search = useQuery("search", text ? { job, text, passes, ignore_case: anyCase } : null);
  return (
    <>
      <header>
        {tabs}
        <div class="aside">
          <Switch name="passes" on={passes} label="Every pass" title="Also search the IR after each pass" />
          <Switch name="any_case" on={anyCase} label="Any case" />
          <SearchField label="Text in the IR" value={text} onValue={(text) => update({ text })} />
        </div>
      </header>
      {!text ? (
        <Empty title="Search all of this job's IR">
          Type a text such as <code>convert_layout</code> or <code>wgmma</code>, and press Enter.
        </Empty>
      ) : (
        <Await loading={search}>
          {({ matches, texts, missing, complete }) => (
            <>
              <p class="muted">
                {matches.length ? `Found in ${count(matches.length)}` : "Not found in any"} of {plural(texts, "text")}.
                {!complete && " The search stopped at its limit."}
                {missing > 0 && ` ${plural(missing, "text")} could not be searched, as the store lacks them.`}
              </p>
              {matches.map((match) => (
                <Found match={match} find={text} />
              ))}
            </>
          )}
        </Await>
      )}
    </>
  );
}

function Found({ match, find }: { match: Match; find: string }) {
  const inPass = match.pass_index !== null;
  const step = inPass ? { pass: match.pass_index } : { stage: match.stage };
  const link = (line?: number) => compileUrl(match.id, "passes", { ...step, view: inPass ? "text" : null, find, line });
  return (
    <div class="match">
      <p>
        <a class="mono" href={link(match.lines[0]?.[0])}>
          {match.kernel} <span class="muted">{shortId(match.id)}</span>
        </a>
        <span class="muted">
          {` · ${inPass ? `after ${match.pass_name}` : match.stage} · ${plural(match.count, "line")}`}
          {match.compiles > 1 && ` · in ${count(match.compiles)} compiles`}
        </span>
      </p>
      {match.lines.map(([number, text]) => (
        <a class="code-line" href={link(number)}>
          <span class="number">{number}</span>
          <Highlighted text={text.trim().slice(0, 400)} language={inPass ? "mlir" : languageOfStage(match.stage)} />
        </a>
      ))}
    </div>
  );
}
