/** A job's tabs beside its kernels. */
import type { ComponentChild } from "preact";
import { useQuery } from "../../api";
import { Highlighted } from "../../code/Highlighted";
import { languageOfStage } from "../../code/languages";
import { count, plural, shortId } from "../../format";
import type { Match } from "../../queries";
import { compileUrl, update } from "../../router";
import { SearchField, Switch } from "../../ui/controls";
import { Await, Empty } from "../../ui/parts";

interface Props {
  job: string;
  query: URLSearchParams;
  tabs: ComponentChild;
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
