import { EditorView } from "@codemirror/view";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { scrollToLine, topLine } from "../code/editor";
import { useReadingKeys } from "../code/keys";
import { setLights } from "../code/lights";
import { useKeys } from "../keys";
import { recall, remember, useRemembered } from "../memory";
import { Matches, stepMatch } from "../search/Matches";
import { holds, useNeedle } from "../search/needle";
import { useWidth } from "../ui/width";
import { FindField } from "./FindField";
import { keepLevel } from "./level";
import type { LoadedDiff } from "./load";
import { type Cell, isChange, lineText, paneStates, splitCells, type Texts, unifiedCells } from "./panes";
import { cellAt, countHidden, firstCell, type Place, placeOf, rowHolds } from "./places";
import { fold, rowsOf, splitLines } from "./rows";

/** Lines above a change when the view moves to it. */
const LEAD = 4;
const NARROWEST_SPLIT_PX = 600;

interface Props {
  loaded: LoadedDiff;
  titles: [before: string, after: string];
  unified: boolean;
  everything: boolean;
  /** Marked wherever it occurs, and never folded away. The view opens at the first added line that holds it. */
  needle: RegExp | null;
}

export function DiffView({ loaded, titles, everything, ...asked }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const views = useRef<EditorView[]>([]);
  const width = useWidth(host);
  const unified = asked.unified || width < NARROWEST_SPLIT_PX;
  // What the user has typed after Ctrl F; null while that field is closed.
  const [typed, setTyped] = useState<string | null>(null);
  useReadingKeys(() => {
    setTyped(typed ?? "");
    host.current!.parentElement!.querySelector("input")?.select();
  });
  const needle = useNeedle(typed, true) ?? asked.needle;
  const name = `diff ${loaded.diff.after.stage} ${loaded.diff.after.pass_index}`;
  const [gaps, setGaps] = useRemembered<number[]>(`gaps of ${name} ${loaded.exact}`, []);

  const { texts, rows } = useMemo(() => {
    const [before, after] = [splitLines(loaded.before), splitLines(loaded.after)];
    const texts: Texts = { before, after, language: loaded.diff.language, exact: loaded.exact };
    return { texts, rows: rowsOf(loaded.diff, before, after) };
  }, [loaded]);
  const { panes, cells, lines, hidden } = useMemo(() => {
    const isOpen = (start: number, end: number) =>
      everything ||
      gaps.includes(start) ||
      (!!needle && rows.slice(start, end).some((row) => rowHolds(row, texts, needle)));
    const panes = (unified ? unifiedCells : splitCells)(fold(rows, isOpen));
    const cells = panes.at(-1)!;
    const isMatch = (at: number) => needle && panes.some((pane) => holds(lineText(pane[at]!, texts), needle));
    const lines = cells.flatMap((_, at) => (isMatch(at) ? at + 1 : []));
    return { panes, cells, lines, hidden: needle ? countHidden(rows, texts, needle) : 0 };
  }, [rows, unified, everything, needle, gaps.join()]);

  const first = firstCell(cells, lines) + 1;
  const [visit, setVisit] = useState<{ of?: Cell[]; line?: number }>({});
  const current = visit.of === cells ? visit.line! : lines.includes(first) ? first : null;

  useLayoutEffect(() => {
    if (!width) return;
    const left = recall<{ place: Place; needle: string }>(name);
    // A search that was closed leaves the reader at its last match. A new one goes to its first.
    const resumes = left && (!lines.length || left.needle === String(needle));
    const top = resumes ? cellAt(cells, rows, left.place) + 1 : first - LEAD;
    const content = { ...texts, needle, paneWidth: width / 2, open: (start: number) => setGaps([...gaps, start]) };
    const made = (views.current = paneStates(panes, content).map(
      (state) => new EditorView({ state, parent: host.current!, scrollTo: scrollToLine(state, top, "start") }),
    ));
    keepLevel(made);
    const note = (line: number) => {
      const cell = cells[Math.max(line, 1) - 1];
      if (cell) remember(name, { place: placeOf(cell, rows), needle: String(needle) });
    };
    note(top);
    made.at(-1)!.scrollDOM.addEventListener("scroll", () => note(topLine(made.at(-1)!)));
    return () => made.forEach((view) => view.destroy());
  }, [panes, width]);
  useLayoutEffect(() => {
    views.current.forEach((view) => view.dispatch({ effects: setLights.of({ chosen: current, lit: [] }) }));
  }, [panes, width, current]);

  const show = (line: number) =>
    views.current.forEach((view) => view.dispatch({ effects: scrollToLine(view.state, line - LEAD, "start") }));
  const onLine = (line: number) => {
    setVisit({ of: cells, line });
    show(line);
  };
  const matches = { lines, current, hidden, onLine };
  const jump = (by: 1 | -1) => {
    if (lines.length) return stepMatch(matches, by);
    for (let at = topLine(views.current[0]!) - 1 + LEAD + by; at >= 0 && at < cells.length; at += by) {
      if (isChange(cells[at]) && !isChange(cells[at - 1])) return show(at + 1);
    }
  };
  useKeys({ n: () => jump(1), p: () => jump(-1) });

  return (
    <div class={unified ? "diff unified" : "diff"}>
      {(needle || typed !== null) && (
        <Matches {...matches}>
          {typed !== null && <FindField text={typed} onText={setTyped} onStep={(by) => stepMatch(matches, by)} />}
        </Matches>
      )}
      <div class="diff-titles">
        <span class="before">{titles[0]}</span>
        <span class="after">{titles[1]}</span>
      </div>
      <div class="editor" ref={host} />
    </div>
  );
}
