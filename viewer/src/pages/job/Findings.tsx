import { useQuery } from "../../api";
import { count, duration, plural, shortId } from "../../format";
import { useRemembered } from "../../memory";
import type { Finding, Report } from "../../queries";
import { compileUrl } from "../../router";
import { Advice, Await, Badge, Card, Fold, Prose, Snippet, type Tone } from "../../ui/parts";
import { SharedMemoryTable } from "../SharedMemoryTable";

const FIRST = 5;

const TONES: Record<Finding["severity"], Tone> = { error: "bad", warning: "warn", info: "plain" };

/** Labels for the kinds whose own name does not read well. */
const LABELS: Partial<Record<Finding["kind"], string>> = {
  after_warm: "after warm-up",
  autotune_disagreement: "ranks disagree",
  spill: "spills",
};

/** What tells a finding from the others while the job runs. Its title does not, since it holds counts and times. */
function identityOf(finding: Finding, all: Finding[]): string {
  const subject = ({ kind, kernel, name, line }: Finding) => [kind, kernel, name, line].join();
  return `${subject(finding)} ${all.filter((each) => subject(each) === subject(finding)).indexOf(finding)}`;
}

export function Findings({ job }: { job: string }) {
  const report = useQuery("report", { job });
  return (
    <Card title="What to fix first">
      <Await loading={report}>{(value) => <List report={value} />}</Await>
    </Card>
  );
}

function List({ report: { findings, omitted, examined, notes } }: { report: Report }) {
  const [all, setAll] = useRemembered("all findings", false);
  const more = Object.values(omitted).reduce((sum, each) => sum + each, 0);
  const urgent = findings.filter((finding) => finding.severity !== "info");
  const shown = all ? findings : urgent.length > FIRST + 1 ? urgent.slice(0, FIRST) : urgent;
  const folded = shown.length < findings.length;
  return (
    <div class="findings">
      {!urgent.length && <p>No findings to act on.</p>}
      {shown.map((finding) => (
        <Item name={identityOf(finding, findings)} finding={finding} />
      ))}
      {folded && (
        <button class="more" onClick={() => setAll(true)}>
          {shown.length < urgent.length
            ? `Show all ${count(findings.length)} findings`
            : `Show ${plural(findings.length - shown.length, "finding")} with nothing to do`}
        </button>
      )}
      {!folded && more > 0 && <p class="muted">{plural(more, "lower-ranked finding")} left out.</p>}
      <p class="muted">Examined: {examined.join(", ") || "no compiles or launches"}.</p>
      {notes.map((note) => (
        <p class="muted">
          <Prose text={note} />
        </p>
      ))}
    </div>
  );
}

/** The findings about one compile, which its own page shows. */
export function CompileFindings({ id }: { id: string }) {
  const findings = useQuery("index_overflows", { id }).value;
  if (!findings?.length) return null;
  return (
    <Card title="Findings">
      <div class="findings">
        {findings.map((finding) => (
          <Item name={identityOf(finding, findings)} finding={{ ...finding, compiles: [] }} open />
        ))}
      </div>
    </Card>
  );
}

function Item({ name, finding, open }: { name: string; finding: Finding; open?: boolean }) {
  const label = LABELS[finding.kind] ?? finding.kind.replaceAll("_", " ");
  const link = (id: string) =>
    finding.kind === "slow_pass" ? compileUrl(id, "passes", { pass: finding.name }) : compileUrl(id);
  return (
    <Fold name={name} open={open}>
      <summary>
        <span class="kind">
          <Badge tone={TONES[finding.severity]}>{label}</Badge>
        </span>
        <span class="title">
          {finding.title}
          <span class="hint">{finding.details[0]}</span>
        </span>
        {!!finding.seconds_lost && <span class="cost">{duration(finding.seconds_lost * 1000)} lost</span>}
        {finding.compiles[0] && <a href={link(finding.compiles[0])}>Open</a>}
      </summary>
      <div class="body">
        {finding.details.map((detail) => (
          <p class="wrap">{detail}</p>
        ))}
        {finding.shared_memory && <SharedMemoryTable memory={finding.shared_memory} />}
        <Advice text={finding.advice} />
        {finding.snippet && <Snippet text={finding.snippet} language="python" />}
        <p class="row">
          {finding.compiles.map((id) => (
            <a class="mono" href={link(id)}>
              {shortId(id)}
            </a>
          ))}
        </p>
      </div>
    </Fold>
  );
}
