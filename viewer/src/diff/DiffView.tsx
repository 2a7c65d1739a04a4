import { EditorView } from "@codemirror/view";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { scrollToLine } from "../code/editor";
import { useKeys } from "../keys";
import { useWidth } from "../ui/width";
import type { LoadedDiff } from "./load";
import { type Cell, type Content, isChange, lineText, paneStates, splitCells, unifiedCells } from "./panes";
import { fold, rowsOf, splitLines } from "./rows";

interface Props {
  loaded: LoadedDiff;
  titles: [before: string, after: string];
  unified: boolean;
  everything: boolean;
  /** Marked wherever it occurs; the view opens at the first added line that holds it. */
  needle: string | null;
}

export function DiffView({ loaded, titles, unified, everything, needle }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const width = useWidth(host);
  const shown = useRef<{ views: EditorView[]; cells: Cell[] }>({ views: [], cells: [] });
  const resumeAt = useRef<number | null>(null);
  const [opened, setOpened] = useState<{ of?: LoadedDiff; gaps: number[] }>({ gaps: [] });
  const { before, after, rows } = useMemo(() => {
    const [before, after] = [splitLines(loaded.before), splitLines(loaded.after)];
    return { before, after, rows: rowsOf(loaded.diff, before, after) };
  }, [loaded]);

  useLayoutEffect(() => {
    if (!width) return;
    const gaps = opened.of === loaded ? opened.gaps : [];
    const content: Content = {
      before,
      after,
      needle,
      paneWidth: width / 2,
      language: loaded.diff.language,
      exact: loaded.exact,
      open(gap) {
        resumeAt.current = topLine(shown.current.views[0]!);
        setOpened({ of: loaded, gaps: [...gaps, gap.start] });
      },
    };
    const folded = fold(rows, (start) => everything || gaps.includes(start));
    const panes = unified ? unifiedCells(folded) : splitCells(folded);
    const cells = panes.at(-1)!;
    const first = resumeAt.current ?? firstLine(cells, content);
    resumeAt.current = null;
    const views = paneStates(panes, content).map(
      (state) => new EditorView({ state, parent: host.current!, scrollTo: scrollToLine(state, first, "start") }),
    );
    keepLevel(views);
    shown.current = { views, cells };
    return () => views.forEach((view) => view.destroy());
  }, [loaded, unified, everything, needle, opened, width]);

  const jump = (direction: 1 | -1) => {
    const { views, cells } = shown.current;
    for (let at = topLine(views[0]!) - 1 + LEAD + direction; at >= 0 && at < cells.length; at += direction) {
      if (isChange(cells[at]) && !isChange(cells[at - 1])) {
        return views.forEach((view) => view.dispatch({ effects: scrollToLine(view.state, at + 1 - LEAD, "start") }));
      }
    }
  };
  useKeys({ n: () => jump(1), p: () => jump(-1) });

  return (
    <div class={unified ? "diff unified" : "diff"}>
      <div class="diff-titles">
        <span class="before">{titles[0]}</span>
        <span class="after">{titles[1]}</span>
      </div>
      <div class="editor" ref={host} />
    </div>
  );
}

/** Lines above a change when the view moves to it. */
const LEAD = 4;

function firstLine(cells: Cell[], content: Content): number {
  const { needle } = content;
  const holds = (cell: Cell) => isChange(cell) && cell.side === "after" && lineText(cell, content).includes(needle!);
  const found = needle ? cells.findIndex(holds) : -1;
  return (found >= 0 ? found : cells.findIndex(isChange)) + 1 - LEAD;
}

function topLine(view: EditorView): number {
  return view.state.doc.lineAt(view.lineBlockAtHeight(view.scrollDOM.scrollTop + 2).from).number;
}

/** Follows by line, not by pixel: each editor only estimates the height of the lines that it has not drawn. */
function keepLevel(views: EditorView[]): void {
  let leader = views.at(-1);
  views.forEach((view, index) => {
    const other = views[1 - index];
    if (!other) return;
    for (const name of ["wheel", "pointerdown", "keydown"]) {
      view.dom.addEventListener(name, () => (leader = view), { passive: true, capture: true });
    }
    const follow = () => {
      if (leader !== view) return;
      const { scrollTop } = view.scrollDOM;
      const block = view.lineBlockAtHeight(scrollTop);
      const level = other.lineBlockAt(other.state.doc.line(view.state.doc.lineAt(block.from).number).from);
      other.scrollDOM.scrollTop = level.top + scrollTop - block.top;
    };
    view.scrollDOM.addEventListener("scroll", () => {
      follow();
      requestAnimationFrame(() => requestAnimationFrame(follow)); // once both have measured what came into view
    });
  });
}
