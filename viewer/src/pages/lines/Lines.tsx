import { useMemo } from "preact/hooks";
import { useQuery } from "../../api";
import { titleOfStage } from "../../code/languages";
import type { LineMap } from "../../queries";
import { integer, update } from "../../router";
import { Await } from "../../ui/Await";
import { Switch } from "../../ui/controls";
import { Empty, Notice, Prose } from "../../ui/parts";
import type { TabProps } from "../compile/tab";
import { PaneView } from "./PaneView";
import { originOf } from "./relatives";
import { Trail } from "./Trail";

export function Lines({ compile, query }: TabProps) {
  // A note says that something is missing, which may yet arrive.
  const map = useQuery("line_map", { id: compile.id }, ({ notes }) => notes.length > 0);
  return (
    <Await loading={map}>
      {(value) =>
        value.panes.some((pane) => pane.stage !== "python") ? (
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
