import { useMemo, useState } from "preact/hooks";
import { useLoad, useQuery } from "../../api";
import { CodeView } from "../../code/CodeView";
import { heatGutter } from "../../code/heat";
import { Highlighted } from "../../code/Highlighted";
import { languageOfStage, titleOfStage } from "../../code/languages";
import { withoutLocations } from "../../code/locations";
import { textOf } from "../../diff/load";
import { count, place, plural } from "../../format";
import type { LineMap, Pane } from "../../queries";
import { integer, update } from "../../router";
import { Switch } from "../../ui/controls";
import { Await, Empty, Notice, Prose } from "../../ui/parts";
import type { TabProps } from "./tab";
import { costsOf, type Origin, originOf, relativesIn, withInlined } from "./relatives";

export function Lines({ compile, query }: TabProps) {
  // A note says that something is missing, which may yet arrive.
  const map = useQuery("line_map", { id: compile.id }, ({ notes }) => notes.length > 0);
  return (
    <Await loading={map}>
      {(value) =>
        value.panes.length ? (
          <Panes map={value} query={query} />
        ) : (
          <Empty title="This compile has no line map">
            <p>
              <Prose text={value.notes.join(" ")} />
            </p>
          </Empty>
        )
      }
    </Await>
  );
}

function Panes({ map, query }: { map: LineMap; query: URLSearchParams }) {
  const stages = [...new Set(map.panes.map((pane) => pane.stage))];
  const hidden = query.get("hide")?.split(",") ?? [];
  const shown = stages.filter((stage) => !hidden.includes(stage));
  const functions = map.panes.filter((pane) => pane.stage === "python");
  const [asked, line] = [functions[integer(query, "function") ?? 0], integer(query, "line")];
  const chosen = query.get("pane") === "python" ? asked : map.panes.find((pane) => pane.stage === query.get("pane"));
  const origin = useMemo(() => (chosen && line !== null ? originOf(map, chosen, line) : null), [chosen, line]);
  const python =
    (origin?.source && functions.find((pane) => pane.source.includes(origin.source))) || asked || functions[0];
  const toggle = (stage: string) =>
    update({ hide: stages.filter((each) => hidden.includes(each) !== (each === stage)).join(",") || null });
  return (
    <div class="stage">
      <div class="toolbar">
        <Trail map={map} origin={origin} />
        <Switch name="wrap" on={query.has("wrap")} label="Wrap" />
        <div class="choice" role="group" aria-label="Panes">
          {stages.map((stage) => (
            <button aria-pressed={shown.includes(stage)} onClick={() => toggle(stage)}>
              {titleOfStage(stage)}
            </button>
          ))}
        </div>
      </div>
      {map.notes.map((note) => (
        <Notice tone="warn">{note}</Notice>
      ))}
      <div class={`panes of-${shown.length}`}>
        {shown.map((stage) => {
          const pane = stage === "python" ? python! : map.panes.find((each) => each.stage === stage)!;
          return (
            <PaneView
              key={stage}
              {...{ map, pane, origin, functions }}
              line={pane === chosen ? line : null}
              wrap={query.has("wrap")}
            />
          );
        })}
      </div>
    </div>
  );
}

function Trail({ map, origin }: { map: LineMap; origin: Origin | null }) {
  const operation = map.operations.find((each) => each.line === origin?.operation);
  const source = origin && map.sources[origin.source - 1];
  const total = source && (origin.isPython ? withInlined(source) : source);
  const counts = operation ?? total;
  if (!counts) {
    return (
      <span class="muted cut spring" role="status">
        {origin
          ? origin.isPython
            ? "This line produced no operation."
            : "This line comes from no operation."
          : "Click a line to highlight the matching lines. The tinted numbers count each line's instructions."}
      </span>
    );
  }
  const placeOf = (number: number) => place(map.sources[number - 1]!.file, map.sources[number - 1]!.line);
  const made = [
    counts.ptx > 0 && `${count(counts.ptx)} PTX`,
    counts.machine !== null && `${count(counts.machine)} ${titleOfStage(map.machine_stage ?? "machine")}`,
  ];
  return (
    <span class="trail spring" role="status">
      {made.some(Boolean) && <b>{made.filter(Boolean).join(" and ")} instructions from</b>}
      {source && <span class="muted">{[origin.source, ...origin.callers].map(placeOf).join(", called at ")}</span>}
      {operation ? (
        <Highlighted text={withoutLocations(operation.text.trim(), "mlir").slice(0, 200)} language="mlir" />
      ) : (
        <span class="muted">
          in {plural(total!.operations, "operation")}
          {origin!.isPython &&
            source!.inlined &&
            `, ${count(source!.inlined.operations)} of them inlined from its calls`}
        </span>
      )}
    </span>
  );
}

interface PaneProps {
  map: LineMap;
  pane: Pane;
  functions: Pane[];
  origin: Origin | null;
  line: number | null;
  wrap: boolean;
}

function PaneView({ map, pane, functions, origin, line, wrap }: PaneProps) {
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
