/** Which lines of each text belong with a chosen one. */
import type { LineMap, Pane } from "../../queries";

/** `operation` is a TTGIR line and `source` a place in the map's sources; both count from 1, and 0 is none. */
export interface Origin {
  operation: number;
  source: number;
}

const isTtgir = (pane: Pane) => pane.stage === "ttgir";

export function originOf(pane: Pane, line: number): Origin {
  const at = line - pane.first_line;
  return { operation: pane.operation[at] ?? 0, source: pane.source[at] ?? 0 };
}

/** By operation where both sides know one, since a Python line becomes many. */
export function relativesIn(pane: Pane, { operation, source }: Origin): number[] {
  const [entries, wanted] =
    operation && pane.operation.some(Boolean) ? [pane.operation, operation] : [pane.source, source];
  return wanted ? entries.flatMap((entry, at) => (entry === wanted ? at + pane.first_line : [])) : [];
}

/** The instructions that each line of a Python or TTGIR pane produced, by line from 1. */
export function costsOf(map: LineMap, pane: Pane): Map<number, number> {
  const cost = (of?: { machine: number | null; ptx: number }) => (map.machine === null ? of?.ptx : of?.machine) ?? 0;
  if (isTtgir(pane)) return new Map(map.operations.map((operation) => [operation.line, cost(operation)]));
  return new Map(
    pane.stage === "python" ? pane.source.map((source, at) => [at + 1, cost(map.sources[source - 1])]) : [],
  );
}
