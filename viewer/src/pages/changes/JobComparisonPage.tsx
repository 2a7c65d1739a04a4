/** Two jobs side by side, as `compare` has them. */
import { useQuery } from "../../api";
import { causeLine, count, plural } from "../../format";
import type { Comparison, KernelChange, Unmatched } from "../../queries";
import { compareJobsUrl, compareUrl, compileUrl, jobUrl, pageNumber } from "../../router";
import { Await } from "../../ui/Await";
import { KernelName, Variant } from "../../ui/names";
import { Pager } from "../../ui/Pager";
import { Badge, Card, Empty, Fold, Notice, Prose } from "../../ui/parts";
import { Shell } from "../../ui/Shell";
import { isFailure } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";
import { JobList } from "../tables/JobList";
import { CodeChanges, Measured, METRICS, verdict } from "./CodeChanges";

/** Of each list: the variants that both jobs have, and those that only one has. */
const PAGE_SIZE = 100;

export function JobComparisonPage({ query }: { query: URLSearchParams }) {
  const [before, after] = [query.get("before"), query.get("after")];
  const title = after ? `Compare ${after} with…` : before ? `Compare ${before} with…` : "Choose the earlier job";
  return (
    <Shell title="Compare jobs" crumbs={[...(after ? [[after, jobUrl(after)] as [string, string]] : []), ["compare"]]}>
      {before && after ? (
        <Jobs before={before} after={after} page={pageNumber(query)} />
      ) : (
        <JobList
          title={title}
          query={query}
          empty={<Empty title="There is no other job to compare with" />}
          without={before ?? after}
          link={(job) => (before ? compareJobsUrl(before, job) : compareJobsUrl(job, after))}
        />
      )}
    </Shell>
  );
}

function Jobs({ before, after, page }: { before: string; after: string; page: number }) {
  const comparison = useQuery("compare", { before, after, limit: PAGE_SIZE, offset: (page - 1) * PAGE_SIZE });
  const side = (job: string, versions: string[] = []) => (
    <>
      <a href={jobUrl(job)}>
        <bdi>{job}</bdi>
      </a>
      {versions.length > 0 && <span class="muted"> Triton {versions.join(", ")}</span>}
    </>
  );
  return (
    <>
      <div class="heading">
        <h1>
          {side(before, comparison.value?.triton_before)} → {side(after, comparison.value?.triton_after)}
        </h1>
        <a href={compareJobsUrl(after, before)}>Swap them</a>
      </div>
      <Await loading={comparison}>{(value) => <Compared comparison={value} page={page} />}</Await>
    </>
  );
}

const isBad = (change: KernelChange) => verdict(change)[0] === "bad";
const isWorse = (change: KernelChange) => isBad(change) && !isFailure(change.status_before);
const hasFailed = ({ status, rejected }: Unmatched) => !rejected && isFailure(status);

function Compared({ comparison, page }: { comparison: Comparison; page: number }) {
  const { before, after, kernels, added, removed, notes, omitted } = comparison;
  const more = omitted > 0 && [kernels, added, removed].some((list) => list.length === PAGE_SIZE);
  const worse = kernels.filter(isWorse);
  const changed = [
    ...worse,
    ...kernels.filter((each) => !isWorse(each) && !each.identical_code && !each.same_assembly),
  ];
  const failed = added.filter(hasFailed).length;
  const failedTwice = kernels.filter(isBad).length - worse.length;
  const unexamined = changed.filter((each) => !isBad(each) && !each.code_examined).length;
  return (
    <>
      <Card title="What changed">
        <div class="findings">
          {omitted > 0 && (
            <Notice>
              These counts are of this page. Other pages have {plural(omitted, "more variant")}. Failures come first,
              then lost code quality, then the largest growth.
            </Notice>
          )}
          <p>
            {kernels.length
              ? `Of ${plural(kernels.length, "variant")} that both jobs have, ${worse.length || "none"} got worse.`
              : page > 1
                ? "This page has no variant that both jobs have."
                : "These jobs have no variant in common."}
            {failedTwice > 0 && ` ${count(failedTwice)} failed in both.`}
            {failed > 0 && <span class="bad-text"> {plural(failed, "new variant")} failed.</span>}
            {unexamined > 0 && ` The code of ${plural(unexamined, "variant")} could not be fully compared.`}
          </p>
          {changed.map((change) => (
            <Change change={change} />
          ))}
        </div>
        {notes.map((note) => (
          <Notice tone="warn">{note}</Notice>
        ))}
      </Card>
      <OnlyIn job={after} variants={added} />
      <OnlyIn job={before} variants={removed} />
      {kernels.length > 0 && (
        <Card title="In both jobs">
          <Table label="In both jobs" rows={kernels} columns={sharedColumns(kernels)} />
        </Card>
      )}
      <Pager page={page} more={more} />
    </>
  );
}

function Name({ of, href }: { of: KernelChange | Unmatched; href: string }) {
  return (
    <div class="named">
      <a class="mono" href={href}>
        <KernelName name={of.kernel} />
      </a>
      <Variant name={of.variant} />
    </div>
  );
}

function Change({ change }: { change: KernelChange }) {
  const [tone, word] = verdict(change);
  const body = () => (
    <div class="body">
      <CodeChanges change={change} causes={change.inputs} />
      <p class="row">
        <a href={compileUrl(change.before)}>The earlier compile</a>
        <a href={compileUrl(change.after)}>The later compile</a>
        {change.parting && <a href={compareUrl(change.before, change.after)}>Compare their IR</a>}
      </p>
    </div>
  );
  return (
    <Fold name={`${change.kernel} ${change.variant}`} open={isBad(change)} body={body}>
      <summary>
        <span class="kind">
          <Badge tone={tone}>{word}</Badge>
        </span>
        <span class="title">
          <code>{change.kernel}</code> <Variant name={change.variant} />
          <span class="hint">
            <Prose text={change.code_changes[0]?.summary ?? change.inputs[0]?.summary ?? ""} />
          </span>
        </span>
      </summary>
    </Fold>
  );
}

/** A column for each metric that any row has. */
function measures<T extends KernelChange | Unmatched>(rows: T[]): Column<T>[] {
  return Object.entries(METRICS)
    .filter(([metric]) => rows.some(({ measures: { [metric]: each } }) => (each?.before ?? each?.after) != null))
    .map(([metric, { title }]) => ({
      title,
      numeric: true,
      cell: (row) => <Measured metric={metric} measure={row.measures[metric]} />,
    }));
}

const sharedColumns = (kernels: KernelChange[]): Column<KernelChange>[] => [
  { title: "Kernel", wide: true, cell: (change) => <Name of={change} href={compileUrl(change.after)} /> },
  { title: "Code", cell: (change) => <Badge tone={verdict(change)[0]}>{verdict(change)[1]}</Badge> },
  ...measures(kernels),
];

function OnlyIn({ job, variants }: { job: string; variants: Unmatched[] }) {
  if (!variants.length) return null;
  const columns: Column<Unmatched>[] = [
    {
      title: "Kernel",
      wide: true,
      cell: (each) => (
        <>
          <Name of={each} href={compileUrl(each.compile_id)} />
          {each.error && (
            <div class="muted wrap">
              {each.error.type}: {causeLine(each.error.message)}
            </div>
          )}
        </>
      ),
    },
    {
      title: "Status",
      cell: (each) => (
        <Badge tone={hasFailed(each) ? "bad" : "plain"}>{each.rejected ? "rejected" : each.status}</Badge>
      ),
    },
    ...measures(variants),
    {
      title: "",
      cell: ({ baseline, compile_id }) =>
        baseline && <a href={compareUrl(baseline, compile_id)}>Compare with the most similar</a>,
    },
  ];
  return (
    <Card
      title={`Only in ${job}`}
      aside={
        variants.some((each) => each.baseline) && (
          <span class="muted">Figures are compared with the earlier job's most similar variant</span>
        )
      }
    >
      <Table label={`Only in ${job}`} rows={variants} columns={columns} page={25} />
    </Card>
  );
}
