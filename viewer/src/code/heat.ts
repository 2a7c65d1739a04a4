import type { Extension } from "@codemirror/state";
import { gutter, GutterMarker } from "@codemirror/view";

const LEVELS = 4;

class Heat extends GutterMarker {
  override readonly elementClass: string;

  constructor(
    readonly cost: number,
    share: number,
  ) {
    super();
    this.elementClass = `heat-${Math.floor(Math.sqrt(share) * LEVELS)}`;
  }

  override eq(other: Heat): boolean {
    return this.cost === other.cost;
  }

  override toDOM(): Node {
    return document.createTextNode(String(this.cost));
  }
}

/** A gutter with each line's cost, tinted by its share of the highest. */
export function heatGutter(costs: Map<number, number>): Extension {
  const highest = [...costs.values()].reduce((a, b) => Math.max(a, b), 0);
  if (!highest) return [];
  return gutter({
    class: "heat",
    initialSpacer: () => new Heat(highest, 0),
    lineMarker(view, block) {
      const cost = costs.get(view.state.doc.lineAt(block.from).number);
      return cost ? new Heat(cost, cost / highest) : null;
    },
  });
}
