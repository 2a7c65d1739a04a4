/** Finds places in a diff: where the reader was, and where a search matches. */
import { holds } from "../search/needle";
import { type Cell, isChange, isGap, lineText, type Side, type Texts } from "./panes";
import type { Row } from "./rows";

/** A line of one of the two texts, which stays the same however the diff is folded or laid out. */
export type Place = [side: Side, line: number];

const SIDES = ["before", "after"] as const;

export function placeOf({ row, side }: Cell, rows: Row[]): Place {
  const own = isGap(row) ? rows[row.start]! : row;
  return own[side] ? [side, own[side]] : ["before", own.before];
}

export function cellAt(cells: Cell[], rows: Row[], [side, line]: Place): number {
  const at = cells.findIndex(({ row }) => (isGap(row) ? rows[row.start + row.count - 1]! : row)[side] >= line);
  return at < 0 ? cells.length - 1 : at;
}

/** The index of the first match in a changed line; else of the first match; else of the first change. */
export function firstCell(cells: Cell[], matchingLines: number[]): number {
  const match = matchingLines.find((line) => isChange(cells[line - 1])) ?? matchingLines[0];
  return match === undefined ? cells.findIndex(isChange) : match - 1;
}

export const rowHolds = (row: Row, texts: Texts, needle: RegExp) =>
  SIDES.some((side) => holds(lineText({ row, side }, texts), needle));

/** Counts the lines that hold the needle only in what the diff leaves out, on the side that has more of them. */
export function countHidden(rows: Row[], texts: Texts, needle: RegExp): number {
  const hidden = (side: Side) =>
    texts[side].filter((line) => holds(line, needle)).length -
    rows.filter((row) => holds(lineText({ row, side }, texts), needle)).length;
  return texts.exact ? 0 : Math.max(...SIDES.map(hidden));
}
