import { useQuery } from "../../api";
import { Highlighted } from "../../code/Highlighted";
import { languageOfStage } from "../../code/languages";
import { count, plural, shortId } from "../../format";
import { useRemembered } from "../../memory";
import type { Match } from "../../queries";
import { compileUrl, update } from "../../router";
import { NotSearched } from "../../search/NotSearched";
import { Await } from "../../ui/Await";
import { SearchField, Switch } from "../../ui/controls";
import { KernelName, useVariants, Variant } from "../../ui/names";
import { Empty } from "../../ui/parts";
import type { ListProps } from "./filters";

/** Distinct compiles with a match. */
const PAGE = 25;
/** Their ids go into one address. */
const MOST_NAMED = 100;

export function IrSearch({ job, query, tabs }: ListProps) {
  const text = query.get("text");
  const [passes, anyCase] = [query.has("passes"), query.has("any_case")];
  const [limit, setLimit] = useRemembered(`matches of ${text}`, PAGE);
  const search = useQuery("search", text ? { job, text, passes, ignore_case: anyCase, limit } : null);
  const variants = useVariants([...new Set(search.value?.matches.map((match) => match.id))].slice(0, MOST_NAMED));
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
        <Empty title="Search this job's IR and machine code">
          Type a text such as <code>convert_layout</code> or <code>wgmma</code>, and press Enter.
        </Empty>
      ) : (
        <Await loading={search}>
          {({ matches, texts, missing, complete, not_searched }) => {
            const isFull = new Set(matches.map((match) => match.id)).size >= limit;
            return (
              <>
                <p class="muted">
                  {matches.length ? `Found in ${count(matches.length)}` : "Not found in any"} of {plural(texts, "text")}
                  .{!passes && " Only each stage's output was searched; Every pass adds the IR between passes."}
                  {!complete && " The search stopped at its limit, before the job's later compiles."}
                  {missing > 0 && ` ${plural(missing, "text")} could not be searched, as the store lacks them.`}
                </p>
                <NotSearched gaps={not_searched} counted />
                {matches.map((match) => (
                  <Found match={match} variant={variants[match.id]} find={text} anyCase={anyCase} />
                ))}
                {!complete && isFull && (
                  <button class="more" onClick={() => setLimit(limit * 4)}>
                    Search further
                  </button>
                )}
              </>
            );
          }}
        </Await>
      )}
    </>
  );
}

function Found({ match, variant, find, anyCase }: { match: Match; variant?: string; find: string; anyCase: boolean }) {
  const inPass = match.pass_index !== null;
  const step = inPass ? { pass: match.pass_index, view: "text" } : { stage: match.stage };
  const link = (line?: number) => compileUrl(match.id, "passes", { ...step, find, any_case: anyCase ? 1 : null, line });
  return (
    <div class="match">
      <p>
        <a class="mono" href={link(match.lines[0]?.[0])}>
          <KernelName name={match.kernel} /> <Variant name={variant} /> <span class="muted">{shortId(match.id)}</span>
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
