/** Keeps the wrapped lines of two editors level, with no measuring: in a fixed-width font, wrapping can be foreseen. */
import type { Extension } from "@codemirror/state";
import { Decoration } from "@codemirror/view";
import { decorateLines, hangingIndent } from "../code/editor";

// As code.css has them, or a little more: a line that wraps less than foreseen only leaves a blank.
const CHARACTER_PX = 7.25;
const MARGINS_PX = 76;
const FEWEST_COLUMNS = 24;

function rowsTaken(line: string, columns: number): number {
  const indent = hangingIndent(line);
  let [rows, used] = [1, 0];
  for (const word of line.split(" ")) {
    if (used + word.length + 1 > columns) [rows, used] = [rows + 1, indent];
    for (used += word.length + 1; used > columns; rows++) used -= columns - indent;
  }
  return rows;
}

export function equalHeights(texts: string[][], paneWidth: number): Extension {
  const columns = Math.max(Math.floor((paneWidth - MARGINS_PX) / CHARACTER_PX), FEWEST_COLUMNS);
  return decorateLines((number) => {
    const rows = Math.max(...texts.map((lines) => rowsTaken(lines[number - 1] ?? "", columns)));
    return rows > 1 ? [[0, 0, Decoration.line({ attributes: { style: `min-height: ${rows}lh` } })]] : [];
  });
}
