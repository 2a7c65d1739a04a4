/** Turns rows into the editors' documents: two that stay level, or one that holds both sides. */
import { EditorState, type Extension, Text } from "@codemirror/state";
import { Decoration, gutter, GutterMarker, WidgetType } from "@codemirror/view";
import { decorateLines, lineClass, marking, reading, wrapping } from "../code/editor";
import type { LanguageName } from "../code/languages";
import { lighting } from "../code/lights";
import { withoutLocations } from "../code/locations";
import { plural } from "../format";
import { equalHeights } from "./heights";
import type { Gap, Row } from "./rows";
import { aliasesOf, differingSpans } from "./words";

export type Side = "before" | "after";

/** One line of an editor. */
export interface Cell {
  row: Row | Gap;
  side: Side;
}

export interface Texts {
  before: string[];
  after: string[];
  language: LanguageName;
  exact: boolean;
}

export interface Content extends Texts {
  needle: RegExp | null;
  paneWidth: number;
  /** Unfolds the gap with this start. */
  open: (start: number) => void;
}

const CLASSES = { before: lineClass("removed"), after: lineClass("added"), none: lineClass("absent") };
const GAP = lineClass("gap");
const CHANGED_WORDS = Decoration.mark({ class: "changed-words" });

export const isGap = (row: Row | Gap): row is Gap => "count" in row;
export const isChange = (cell: Cell | undefined) => cell !== undefined && !isGap(cell.row) && cell.row.changed;

export function splitCells(rows: (Row | Gap)[]): Cell[][] {
  return (["before", "after"] as const).map((side) => rows.map((row) => ({ row, side })));
}

export function unifiedCells(rows: (Row | Gap)[]): Cell[][] {
  const cells: Cell[] = [];
  for (const row of rows) {
    if (isGap(row) || !row.changed) cells.push({ row, side: "after" });
    else for (const side of ["before", "after"] as const) if (row[side]) cells.push({ row, side });
  }
  return [cells];
}

export function lineText({ row, side }: Cell, content: Texts): string {
  // A carriage return would end the editor's line, and the rows would slip.
  const line = isGap(row) ? "" : (content[side][row[side] - 1] ?? "").replaceAll("\r", "").replaceAll("\t", "    ");
  return content.exact ? line : withoutLocations(line, content.language);
}

export function paneStates(panes: Cell[][], content: Content): EditorState[] {
  const texts = panes.map((cells) => cells.map((cell) => lineText(cell, content)));
  return panes.map((cells, index) => {
    const sides: Side[] = panes.length > 1 ? [index ? "after" : "before"] : ["before", "after"];
    return EditorState.create({
      doc: Text.of(cells.length ? texts[index]!.map((text, at) => text || filler(texts, at)) : [""]),
      extensions: [
        reading(content.language, `IR ${sides.join(" and ")}`),
        wrapping,
        lighting,
        panes.length > 1 ? equalHeights(texts, content.paneWidth) : [],
        sides.map((side) => numbers(cells, side, Math.max(content.before.length, content.after.length))),
        changes(cells, content),
        marking(content.needle),
      ],
    });
  });
}

/** Blanks as long as the other side's line. An editor estimates the heights of undrawn lines from their lengths. */
const filler = (texts: string[][], at: number) => " ".repeat(Math.max(...texts.map((lines) => lines[at]!.length)));

function changes(cells: Cell[], content: Content): Extension {
  const aliases = { before: aliasesOf(content.before), after: aliasesOf(content.after) };
  return decorateLines((number, text) => {
    const cell = cells[number - 1];
    if (!cell) return [];
    const { row, side } = cell;
    if (isGap(row)) {
      return [
        [0, 0, GAP],
        [0, 0, Decoration.widget({ widget: new Opener(row, content.open), side: 1 })],
      ];
    }
    if (!row[side]) return [[0, 0, CLASSES.none]];
    if (!row.changed) return [];
    const opposite = side === "before" ? "after" : "before";
    const other = { text: lineText({ row, side: opposite }, content), aliases: aliases[opposite] };
    const spans = row[opposite] ? differingSpans({ text, aliases: aliases[side] }, other, content.exact) : [];
    return [
      [0, 0, CLASSES[side]],
      ...spans.map(([from, to]): [number, number, Decoration] => [from, to, CHANGED_WORDS]),
    ];
  });
}

function numbers(cells: Cell[], side: Side, total: number): Extension {
  return gutter({
    class: "cm-lineNumbers",
    initialSpacer: () => new LineNumber(`${total} +`.padStart(6), ""),
    lineMarker(view, block) {
      const cell = cells[view.state.doc.lineAt(block.from).number - 1];
      if (!cell || isGap(cell.row) || !cell.row[side]) return null;
      if (!cell.row.changed) return new LineNumber(`${cell.row[side]}  `, "");
      if (cell.side !== side) return null;
      // The sign says what the colour says, for those who do not see it.
      return side === "before"
        ? new LineNumber(`${cell.row.before} −`, "removed")
        : new LineNumber(`${cell.row.after} +`, "added");
    },
  });
}

class LineNumber extends GutterMarker {
  constructor(
    readonly text: string,
    override readonly elementClass: string,
  ) {
    super();
  }

  override eq(other: LineNumber): boolean {
    return this.text === other.text;
  }

  override toDOM(): Node {
    return document.createTextNode(this.text);
  }
}

class Opener extends WidgetType {
  constructor(
    readonly gap: Gap,
    readonly open: (start: number) => void,
  ) {
    super();
  }

  override eq(other: Opener): boolean {
    return this.gap === other.gap;
  }

  toDOM(): HTMLElement {
    const button = document.createElement("button");
    button.textContent = `Show ${plural(this.gap.count, "unchanged line")}`;
    button.onclick = () => this.open(this.gap.start);
    return button;
  }
}
