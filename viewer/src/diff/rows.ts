/** Lays the collector's diff out as rows that pair a line before with a line after. */
import type { Diff } from "../queries";
import { commonPairs, identityOf } from "./words";

/** Line numbers count from 1; 0 is a side that has no line in this row. */
export interface Row {
  changed: boolean;
  before: number;
  after: number;
}

/** Unchanged rows that are folded away. */
export interface Gap {
  start: number;
  count: number;
}

const CONTEXT = 3;
// Cells of the pairing tables of one diff. Past it, changed lines pair off in order.
const PAIRING_BUDGET = 400_000;

export function splitLines(text: string): string[] {
  const lines = text.split("\n");
  if (lines.at(-1) === "") lines.pop();
  return lines;
}

function compared(total: number, ignored: [number, number][]): (start: number, end: number) => number[] {
  const skip = new Uint8Array(total + 2);
  for (const [start, end] of ignored) skip.fill(1, start, end);
  return (start, end) => {
    const numbers = [];
    for (let number = start; number < Math.min(end, total + 1); number++) if (!skip[number]) numbers.push(number);
    return numbers;
  };
}

export function rowsOf(diff: Diff, before: string[], after: string[]): Row[] {
  const left = compared(before.length, diff.ignored_before);
  const right = compared(after.length, diff.ignored_after);
  const rows: Row[] = [];
  const inOrder = (a: number[], b: number[], changed: boolean) => {
    for (let at = 0; at < Math.max(a.length, b.length); at++) {
      rows.push({ changed, before: a[at] ?? 0, after: b[at] ?? 0 });
    }
  };
  let budget = PAIRING_BUDGET;
  let [nextBefore, nextAfter] = [1, 1];
  for (const change of diff.changes) {
    inOrder(left(nextBefore, change.before_start), right(nextAfter, change.after_start), false);
    [nextBefore, nextAfter] = [change.before_end, change.after_end];
    const removed = left(change.before_start, nextBefore);
    const added = right(change.after_start, nextAfter);
    let [i, j] = [0, 0];
    if (removed.length * added.length <= budget) {
      budget -= removed.length * added.length;
      const identities = (numbers: number[], lines: string[]) => numbers.map((n) => identityOf(lines[n - 1]!));
      for (const [a, b] of commonPairs(identities(removed, before), identities(added, after))) {
        inOrder(removed.slice(i, a), added.slice(j, b), true);
        inOrder([removed[a]!], [added[b]!], true);
        [i, j] = [a + 1, b + 1];
      }
    }
    inOrder(removed.slice(i), added.slice(j), true);
  }
  inOrder(left(nextBefore, Infinity), right(nextAfter, Infinity), false);
  return rows;
}

/** Folds the unchanged rows that are far from a change, but for the gaps that `isOpen` names by their range. */
export function fold(rows: Row[], isOpen: (start: number, end: number) => boolean): (Row | Gap)[] {
  const shown: (Row | Gap)[] = [];
  for (let start = 0; start < rows.length;) {
    let end = start + 1;
    while (end < rows.length && rows[end]!.changed === rows[start]!.changed) end++;
    const first = start === 0 ? 0 : start + CONTEXT;
    const last = end === rows.length ? end : end - CONTEXT;
    const folds = !rows[start]!.changed && last - first > 2 && !isOpen(first, last);
    for (let at = start; at < end; at++) {
      if (!folds || at < first || at >= last) shown.push(rows[at]!);
      else if (at === first) shown.push({ start: first, count: last - first });
    }
    start = end;
  }
  return shown;
}
