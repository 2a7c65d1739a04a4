import type { ComponentChildren } from "preact";
import { useQuery } from "../../api";
import { count, duration, moment } from "../../format";
import type { Job } from "../../queries";
import { pageNumber, update } from "../../router";
import { Await } from "../../ui/Await";
import { SearchField } from "../../ui/controls";
import { NoRows, Pager } from "../../ui/Pager";
import { Badge, Card } from "../../ui/parts";
import { StatusCounts } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";

const columns = (link: (job: string) => string): Column<Job>[] => [
  {
    title: "Job",
    wide: true,
    sort: "job",
    cell: (job) => (
      <div class="named">
        <a href={link(job.name)}>{job.name}</a>
        {job.imported && <Badge>imported</Badge>}
      </div>
    ),
  },
  {
    title: "Failed or running",
    sort: "status",
    descending: true,
    help: "These count compiles. A job's page has its other findings",
    cell: (job) => <StatusCounts job={job.name} counts={job} />,
  },
  { title: "Started", numeric: true, sort: "started", cell: (job) => moment(job.start_us) },
  { title: "Ranks", numeric: true, sort: "ranks", cell: (job) => count(job.ranks || null) },
  { title: "Compiles", numeric: true, sort: "compiles", cell: (job) => count(job.compiles) },
  { title: "Compile time", numeric: true, sort: "compile_time", cell: (job) => duration(job.compile_ms) },
];

interface Props {
  title: string;
  query: URLSearchParams;
  link: (job: string) => string;
  /** A job to leave out. */
  without?: string | null;
  /** Stands in the list's place if there is no job. */
  empty: ComponentChildren;
  /** Offered if there are two jobs or more. */
  action?: ComponentChildren;
}

export function JobList({ title, query, link, without, empty, action }: Props) {
  const [filter, sort, page] = [query.get("filter"), query.get("sort") ?? "-started", pageNumber(query)];
  const listed = useQuery("job_page", { name: filter ?? undefined, sort, page });
  const total = listed.value?.total;
  if (total !== undefined && total <= (without ? 1 : 0)) return <>{empty}</>;
  const field = (
    <SearchField eager label="Filter jobs" value={filter} onValue={(filter) => update({ filter, page: null })} />
  );
  return (
    <Card
      title={title}
      aside={
        <>
          {(total ?? 0) > 1 && action}
          {field}
        </>
      }
    >
      <Await loading={listed}>
        {({ rows: all, more, total }) => {
          const rows = all.filter((job) => job.name !== without);
          return (
            <>
              {rows.length ? (
                <Table label="Jobs" rows={rows} columns={columns(link)} sort={sort} />
              ) : (
                <NoRows page={page} title="No job matches the filter">
                  Clear the filter to see all {count(total)}.
                </NoRows>
              )}
              <Pager page={page} more={more} />
            </>
          );
        }}
      </Await>
    </Card>
  );
}
