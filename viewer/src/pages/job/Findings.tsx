import { useQuery } from "../../api";
import { count, plural, spaced } from "../../format";
import { useRemembered } from "../../memory";
import type { Finding, Report } from "../../queries";
import { Await } from "../../ui/Await";
import { Card, Prose } from "../../ui/parts";
import { FindingItem } from "../findings/FindingItem";

/** Each severity's heading, and how many of its findings show at first. */
const GROUPS: Record<Finding["severity"], [noun: string, first: number]> = {
  error: ["error", 5],
  warning: ["warning", 5],
  info: ["finding", 0],
};

/** How many findings of each kind are asked for at first. */
const OF_A_KIND = 10;

interface ListProps {
  report: Report;
  onMore: () => void;
}

export function Findings({ job }: { job: string }) {
  const [limit, setLimit] = useRemembered("findings of a kind", OF_A_KIND);
  const report = useQuery("report", { job, limit });
  return (
    <Card title="What to fix first">
      <Await loading={report}>{(value) => <List report={value} onMore={() => setLimit(limit * 4)} />}</Await>
    </Card>
  );
}

function List({ report, onMore }: ListProps) {
  const { findings, examined, notes } = report;
  return (
    <div class="findings">
      {findings.every((finding) => finding.severity === "info") && <p>No findings to act on.</p>}
      {(Object.keys(GROUPS) as Finding["severity"][]).map((severity) => (
        <Group report={report} severity={severity} onMore={onMore} />
      ))}
      <p class="muted">Examined: {examined.join(", ") || "no compiles or launches"}.</p>
      {notes.map((note) => (
        <p class="muted">
          <Prose text={note} />
        </p>
      ))}
    </div>
  );
}

function Group({
  report: { job, findings, omitted },
  severity,
  onMore,
}: ListProps & { severity: Finding["severity"] }) {
  const [all, setAll] = useRemembered(`every ${severity}`, false);
  const own = findings.filter((finding) => finding.severity === severity);
  if (!own.length) return null;
  const [noun, first] = GROUPS[severity];
  const title = plural(own.length, noun) + (severity === "info" ? " with nothing to do" : "");
  const shown = all || (first > 0 && own.length <= first + 1) ? own : own.slice(0, first);
  // The findings that the report omits rank below the last of their kind.
  const cut = Object.entries(omitted).filter(([kind]) =>
    own.includes(findings.findLast((each) => each.kind === kind)!),
  );
  return (
    <section aria-label={title}>
      {shown.length > 0 && (
        <h3>
          {title}
          {cut.length > 0 && ", and more findings that rank lower"}
        </h3>
      )}
      {shown.map((finding) => (
        <FindingItem finding={finding} among={findings} job={job} />
      ))}
      {shown.length < own.length ? (
        <button class="more" onClick={() => setAll(true)}>
          Show {shown.length > 0 && "all "}
          {title}
        </button>
      ) : (
        cut.length > 0 && (
          <button
            class="more"
            onClick={() => {
              setAll(true);
              onMore();
            }}
          >
            Show more (left out:{" "}
            {cut.map(([kind, number]) => `${count(number)} of the kind ${spaced(kind)}`).join(", ")})
          </button>
        )
      )}
    </section>
  );
}
