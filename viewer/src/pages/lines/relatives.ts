/** Which lines of each text belong with a chosen one. */
import type { LineMap, Pane } from "../../queries";

/** `operation` is a TTGIR line and `source` a place in the map's sources; both count from 1, and 0 is none. */
export interface Origin {
  operation: number;
  source: number;
  /** The lines whose calls inlined `source`, the innermost first. */
  callers: number[];
  /** A Python line stands also for the code that its calls inlined. */
  isPython: boolean;
}

type SourceLine = LineMap["sources"][number];

const isTtgir = (pane: Pane) => pane.stage === "ttgir";

const callersAt = (map: LineMap, pane: Pane, at: number) => map.calls[(pane.calls[at] ?? 0) - 1] ?? [];

export function originOf(map: LineMap, pane: Pane, line: number): Origin {
  const at = line - pane.first_line;
  const [operation, source] = [pane.operation[at] ?? 0, pane.source[at] ?? 0];
  return { operation, source, callers: callersAt(map, pane, at), isPython: pane.stage === "python" };
}

/** By operation where both sides know one, since a Python line becomes many. */
export function relativesIn(map: LineMap, pane: Pane, { operation, source, callers, isPython }: Origin): number[] {
  const linesWhere = (fits: (at: number) => boolean) =>
    pane.source.flatMap((_, at) => (fits(at) ? at + pane.first_line : []));
  if (operation && pane.operation.some(Boolean)) return linesWhere((at) => pane.operation[at] === operation);
  if (!source) return [];
  if (pane.stage === "python") return linesWhere((at) => [source, ...callers].includes(pane.source[at]!));
  const isOwn = (at: number) => pane.source[at] === source;
  if (isPython) return linesWhere((at) => isOwn(at) || callersAt(map, pane, at).includes(source));
  // A function may be inlined at several calls. Later stages can lose the callers, and then all of them fit.
  const fitsCall = (at: number) =>
    callersAt(map, pane, at).every((caller) => !callers.length || callers.includes(caller));
  return linesWhere((at) => isOwn(at) && fitsCall(at));
}

/** A Python line's counts, with those of the code that its calls inlined. */
export function withInlined({ operations, ptx, machine, inlined }: SourceLine) {
  return {
    operations: operations + (inlined?.operations ?? 0),
    ptx: ptx + (inlined?.ptx ?? 0),
    machine: machine === null ? null : machine + (inlined?.machine ?? 0),
  };
}

/** The instructions that each line of a Python or TTGIR pane produced, by line from 1. */
export function costsOf(map: LineMap, pane: Pane): Map<number, number> {
  const cost = (of?: { machine: number | null; ptx: number }) => (map.machine === null ? of?.ptx : of?.machine) ?? 0;
  if (isTtgir(pane)) return new Map(map.operations.map((operation) => [operation.line, cost(operation)]));
  const costOfLine = (source?: SourceLine) => cost(source && withInlined(source));
  return new Map(
    pane.stage === "python" ? pane.source.map((source, at) => [at + 1, costOfLine(map.sources[source - 1])]) : [],
  );
}
