import { Highlighted } from "../../code/Highlighted";
import { titleOfStage } from "../../code/languages";
import { withoutLocations } from "../../code/locations";
import { count, place, plural } from "../../format";
import type { LineMap } from "../../queries";
import { type Origin, withInlined } from "./relatives";

/** Says where the chosen line comes from, and how many instructions that made. */
export function Trail({ map, origin }: { map: LineMap; origin: Origin | null }) {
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
