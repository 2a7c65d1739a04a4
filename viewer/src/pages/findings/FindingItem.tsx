/** One finding, as a line that unfolds. A job's page and a compile's show it alike. */
import { duration } from "../../format";
import type { CompileDetail, Finding } from "../../queries";
import { compileUrl } from "../../router";
import { CompileLinks, Labels } from "../../ui/names";
import { Advice, Badge, Fold, Prose, Snippet } from "../../ui/parts";
import { Excerpt } from "../compile/Excerpt";
import { SharedMemoryTable } from "../tables/SharedMemoryTable";
import { Evidence } from "./Evidence";
import { kindText, TONES } from "./kinds";

/** What tells a finding from the others while the job runs. Its title does not, since it holds counts and times. */
function identityOf(finding: Finding, all: Finding[]): string {
  const subject = ({ kind, kernel, name, line }: Finding) => [kind, kernel, name, line].join();
  return `${subject(finding)} ${all.filter((each) => subject(each) === subject(finding)).indexOf(finding)}`;
}

interface Props {
  finding: Finding;
  among: Finding[];
  job: string | null;
  /** The compile whose page this is. */
  compile?: CompileDetail;
}

const linkOf = (finding: Finding) => (id: string) =>
  finding.kind === "slow_pass" ? compileUrl(id, "passes", { pass: finding.name }) : compileUrl(id);

export function FindingItem(props: Props) {
  const { finding, among, compile } = props;
  const { seconds_lost, gpu_total_ms, compiles } = finding;
  return (
    <Fold
      name={identityOf(finding, among)}
      open={compile && finding.severity !== "info"}
      body={() => <Body {...props} />}
    >
      <summary>
        <span class="kind">
          <Badge tone={TONES[finding.severity]}>{kindText(finding)}</Badge>
        </span>
        <span class="title">
          <Prose text={finding.title} />
          <span class="hint">
            <Prose text={finding.details[0] ?? ""} />
          </span>
        </span>
        {seconds_lost ? (
          <span class="cost">{duration(seconds_lost * 1000)} lost</span>
        ) : (
          !!gpu_total_ms && <span class="cost">runs for ≈ {duration(gpu_total_ms)}</span>
        )}
        {!compile && compiles[0] && <a href={linkOf(finding)(compiles[0])}>Open</a>}
      </summary>
    </Fold>
  );
}

function Body({ finding, job, compile }: Props) {
  const { file, line, evidence, advice, requests } = finding;
  // The line is named once: by the excerpt, else by the detail that quotes it, else by itself.
  const place = file !== null && line !== null ? `${file}:${line}` : null;
  const quotes = (detail: string) => place !== null && detail.startsWith(`${place}: `);
  const isNamed = place === null || finding.details.some(quotes);
  const details = compile
    ? finding.details.filter((detail) => !quotes(detail))
    : isNamed
      ? finding.details
      : [place, ...finding.details];
  const id = compile?.id ?? finding.compiles[0];
  // A compile that was refused after warm-up has labels, but no row in a list.
  const listed = finding.compiles.length > 0 ? job : null;
  return (
    <div class="body">
      {file !== null && line !== null && compile && (
        <Excerpt compile={compile} file={file} line={line} tone={TONES[finding.severity]} />
      )}
      {details.map((detail) => (
        <p class="wrap">
          <Prose text={detail} />
        </p>
      ))}
      {finding.shared_memory && !compile && <SharedMemoryTable memory={finding.shared_memory} />}
      <Advice text={advice} checked={finding.checked} />
      {finding.snippet && <Snippet text={finding.snippet} language="python" />}
      {id && evidence.length > 0 && (
        <p>
          <span class="muted">Evidence:</span> <Evidence id={id} lines={evidence} />
        </p>
      )}
      {finding.labels.map((labels) => (
        <Labels labels={labels} job={listed} />
      ))}
      {requests.length > 0 && (
        <p class="row">
          <span class="muted">Traces of the requests that waited:</span>
          {requests.map((request) => (
            <code>{request}</code>
          ))}
        </p>
      )}
      {!compile && finding.compiles.length > 0 && <CompileLinks ids={finding.compiles} link={linkOf(finding)} />}
    </div>
  );
}
