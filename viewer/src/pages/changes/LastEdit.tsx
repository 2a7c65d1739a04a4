/** A compile's tab for `diff ID`: the edit since its variant's last good compile, and what that did to the code. */
import { callOrWhyNot, useLoad } from "../../api";
import { Highlighted } from "../../code/Highlighted";
import { moment, shortId } from "../../format";
import type { Edit, FunctionEdit } from "../../queries";
import { compareUrl, compileUrl, jobUrl } from "../../router";
import { Await } from "../../ui/Await";
import { Badge, Card, Empty, Figures, Prose } from "../../ui/parts";
import type { TabProps } from "../compile/tab";
import { CodeChanges, Measured, METRICS, verdict } from "./CodeChanges";

const STATES = { edited: "", added: ", which is now called", removed: ", which is no longer called" };
const SIGNS: Record<string, string> = { "+": "added", "-": "removed" };

export function LastEdit({ compile }: TabProps) {
  const loading = useLoad(
    compile.id,
    () => callOrWhyNot("last_edit", { id: compile.id }),
    // The earlier compile's replay may still be to come.
    (edit) => typeof edit !== "string" && edit.change.not_examined.length > 0,
  );
  return (
    <div class="sheet">
      <Await loading={loading}>
        {(edit) =>
          typeof edit === "string" ? (
            <Empty title="There is no earlier version to compare it with">
              <p>
                <Prose text={edit} />
              </p>
              <a href={compareUrl(null, compile.id)}>Choose a compile to compare it with</a>
            </Empty>
          ) : (
            <Edited edit={edit} />
          )
        }
      </Await>
    </div>
  );
}

function Edited({ edit: { before, after, job_before, start_us_before, functions, change } }: { edit: Edit }) {
  const [tone, word] = verdict(change);
  const resources = Object.entries(METRICS).filter(([, { isTime }]) => !isTime);
  return (
    <>
      <Card title="The edit since its last good compile">
        <p class="muted">
          That was <a href={compileUrl(before)}>{shortId(before)}</a>, on {moment(start_us_before)}
          {job_before !== null && (
            <>
              , in the job <a href={jobUrl(job_before)}>{job_before}</a>
            </>
          )}
          .
        </p>
        {functions.length ? functions.map((each) => <Source edit={each} />) : <p>Its Python source is the same.</p>}
      </Card>
      <Card
        title={
          <>
            What that did to the code <Badge tone={tone}>{word}</Badge>
          </>
        }
        aside={change.parting && <a href={compareUrl(before, after)}>Compare their IR</a>}
      >
        <Figures
          of={resources.map(([metric, { title }]) => [
            title,
            <Measured metric={metric} measure={change.measures[metric]} />,
          ])}
        />
        <CodeChanges
          change={change}
          causes={change.inputs.filter(({ kind }) => kind !== "source" || !functions.length)}
        />
      </Card>
    </>
  );
}

function Source({ edit: { name, file, state, hunks } }: { edit: FunctionEdit }) {
  return (
    <div class="excerpt">
      <p>
        <code>{name}</code> in {file}
        {STATES[state]}
      </p>
      {hunks === null && <p class="muted">Its text is not stored for both compiles.</p>}
      {hunks?.map(({ lines }) => (
        <div class="hunk">
          {lines.map(([sign, before, after, text]) => (
            <div class={`code-line ${SIGNS[sign] ?? ""}`}>
              <span class="number">{after ?? before}</span>
              <code>{sign} </code>
              <Highlighted text={text} language="python" />
            </div>
          ))}
        </div>
      ))}
    </div>
  );
}
