import { useMemo, useState } from "preact/hooks";
import { textOf, useLoad } from "../../api";
import { CodeView } from "../../code/CodeView";
import { heatGutter } from "../../code/heat";
import { languageOfStage, titleOfStage } from "../../code/languages";
import { plural } from "../../format";
import type { LineMap, Pane } from "../../queries";
import { update } from "../../router";
import { Await } from "../../ui/Await";
import { costsOf, type Origin, relativesIn } from "./relatives";

interface Props {
  map: LineMap;
  pane: Pane;
  functions: Pane[];
  origin: Origin | null;
  line: number | null;
  wrap: boolean;
}

/** One text of a line map, with the lines lit that belong with `origin`. */
export function PaneView({ map, pane, functions, origin, line, wrap }: Props) {
  const loading = useLoad(pane.digest, () => textOf(pane.digest));
  const heat = useMemo(() => heatGutter(costsOf(map, pane)), [pane]);
  const lit = useMemo(() => (origin ? relativesIn(map, pane, origin) : []), [pane, origin]);
  const runs = lit.filter((number, at) => lit[at - 1] !== number - 1);
  const [visit, setVisit] = useState({ of: lit, run: 0 });
  const run = visit.of === lit ? visit.run : 0;
  const step = (by: number) => setVisit({ of: lit, run: (run + by + runs.length) % runs.length });
  const position = functions.indexOf(pane);
  const title = titleOfStage(pane.stage);
  return (
    <section class="pane" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {position >= 0 && functions.length > 1 && (
          <select
            aria-label="Function"
            value={position}
            onChange={(event) => update({ function: event.currentTarget.value, pane: null, line: null })}
          >
            {functions.map((each, index) => (
              <option value={index}>{each.function}</option>
            ))}
          </select>
        )}
        <span class="spring" />
        {lit.length > 0 && <span class="muted">{plural(lit.length, "line")}</span>}
        {runs.length > 1 && (
          <>
            <button class="quiet" aria-label={`Previous in ${title}`} onClick={() => step(-1)}>
              ↑
            </button>
            <span class="muted">{`${run + 1}/${runs.length}`}</span>
            <button class="quiet" aria-label={`Next in ${title}`} onClick={() => step(1)}>
              ↓
            </button>
          </>
        )}
      </header>
      <Await loading={loading.stale ? { stale: true } : loading}>
        {(text) => (
          <CodeView
            {...{ text, line, lit, wrap }}
            language={languageOfStage(pane.stage)}
            label={title}
            name={pane.function ?? title}
            firstLine={pane.first_line}
            reveal={visit.of === lit ? runs[run] : undefined}
            onLine={(line) => update({ pane: pane.stage, line, function: position > 0 ? position : null })}
            hideLocations
            extension={heat}
          />
        )}
      </Await>
    </section>
  );
}
