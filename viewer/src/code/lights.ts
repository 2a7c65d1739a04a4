/** The chosen line of an editor, and the lines that are lit because of a choice elsewhere. */
import { StateEffect, StateField } from "@codemirror/state";
import { Decoration, EditorView } from "@codemirror/view";
import { lineClass } from "./editor";

export interface Lights {
  chosen: number | null;
  lit: number[];
}

const CHOSEN = lineClass("chosen");
const LIT = lineClass("lit");

export const setLights = StateEffect.define<Lights>();

export const lighting = StateField.define({
  create: () => Decoration.none,
  update(decorations, { effects, state: { doc } }) {
    const lights = effects.find((effect) => effect.is(setLights))?.value as Lights | undefined;
    if (!lights) return decorations;
    const at = (number: number | null, decoration: Decoration) =>
      number !== null && number >= 1 && number <= doc.lines ? [decoration.range(doc.line(number).from)] : [];
    return Decoration.set([...lights.lit.flatMap((number) => at(number, LIT)), ...at(lights.chosen, CHOSEN)], true);
  },
  provide: (field) => EditorView.decorations.from(field),
});
