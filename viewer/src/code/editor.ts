/** What every CodeMirror view here shares. Colours come from the style sheets, so a theme needs no new editor. */
import { standardKeymap } from "@codemirror/commands";
import { highlightSelectionMatches, search, searchKeymap } from "@codemirror/search";
import { EditorState, type Extension, RangeSetBuilder } from "@codemirror/state";
import { Decoration, type DecorationSet, EditorView, keymap, MatchDecorator, ViewPlugin } from "@codemirror/view";
import { HIGHLIGHTERS, type LanguageName } from "./languages";
import { INLINE_LOCATION, LOCATION_LINES } from "./locations";

const nonce = document.querySelector<HTMLLinkElement>("link[nonce]")?.nonce ?? "";

export function reading(language: LanguageName, label: string): Extension {
  return [
    EditorState.readOnly.of(true),
    EditorView.cspNonce.of(nonce),
    EditorView.contentAttributes.of({ "aria-label": label }),
    colouring(language),
    scrollingInside,
    highlightSelectionMatches({ highlightWordAroundCursor: true, wholeWords: true }),
    // With these, `%x_12` and `#blocked1` are one word, and the cursor on one shows all of its uses.
    EditorState.languageData.of(() => [{ wordChars: language === "python" ? "" : "%#$" }]),
    keymap.of(standardKeymap),
    EditorView.domEventHandlers({
      keydown(event, view) {
        if (event.key === "Escape") view.contentDOM.blur();
      },
    }),
  ];
}

/** Moves only the text. CodeMirror would also scroll the page, which on a phone holds more than the text. */
const scrollingInside = EditorView.scrollHandler.of((view, range, { y }) => {
  if (y === "nearest") return false;
  const { top, height } = view.lineBlockAt(range.head);
  view.scrollDOM.scrollTop =
    y === "center" ? top - (view.scrollDOM.clientHeight - height) / 2 : top && top + view.documentPadding.top;
  return true;
});

export const searching: Extension = [search({ top: true }), keymap.of(searchKeymap)];

function colouring(language: LanguageName): Extension {
  const marks = (text: string) =>
    HIGHLIGHTERS[language](text).map(([from, to, classes]): [number, number, Decoration] => [
      from,
      to,
      Decoration.mark({ class: classes }),
    ]);
  if (language !== "python") return decorateLines((_, text) => marks(text));
  return EditorView.decorations.compute([], ({ doc }) =>
    Decoration.set(marks(doc.toString()).map(([from, to, mark]) => mark.range(from, to))),
  );
}

/** Decorates only the lines on screen, which keeps the cost apart from the size of the text. */
export function decorateLines(
  decorate: (number: number, text: string) => [from: number, to: number, Decoration][],
): Extension {
  const build = (view: EditorView): DecorationSet => {
    const builder = new RangeSetBuilder<Decoration>();
    const { doc } = view.state;
    let number = 1;
    for (const range of view.visibleRanges) {
      for (number = Math.max(number, doc.lineAt(range.from).number); number <= doc.lineAt(range.to).number; number++) {
        const line = doc.line(number);
        for (const [from, to, decoration] of decorate(number, line.text)) {
          builder.add(line.from + from, line.from + to, decoration);
        }
      }
    }
    return builder.finish();
  };
  return ViewPlugin.define(
    (view) => ({
      decorations: build(view),
      update(update) {
        if (update.viewportChanged) this.decorations = build(update.view);
      },
    }),
    { decorations: (plugin) => plugin.decorations },
  );
}

/** In characters: the rest of a wrapped line goes a little to the right of its start. */
export const hangingIndent = (line: string) => Math.min(Math.max(line.search(/[^ ]/), 0), 12) + 4;

export const wrapping: Extension = [
  EditorView.lineWrapping,
  decorateLines((_, text) => [[0, 0, Decoration.line({ attributes: { style: `--hang: ${hangingIndent(text)}ch` } })]]),
];

export const lineClass = (name: string) => Decoration.line({ class: name });

const HIDDEN_LINES = Decoration.replace({ block: true });

export function hidingLocations(language: LanguageName): Extension {
  return [hidingInline(language), hidingLines(language)];
}

function hidingLines(language: LanguageName): Extension {
  const pattern = LOCATION_LINES[language];
  if (!pattern) return [];
  return EditorView.decorations.compute([], ({ doc }) =>
    Decoration.set(
      [...doc.toString().matchAll(pattern)].map(({ 0: run, index }) => HIDDEN_LINES.range(index, index + run.length)),
    ),
  );
}

function hidingInline(language: LanguageName): Extension {
  const regexp = INLINE_LOCATION[language];
  if (!regexp) return [];
  const matcher = new MatchDecorator({ regexp: new RegExp(regexp), decoration: Decoration.replace({}) });
  return ViewPlugin.define(
    (view) => ({
      decorations: matcher.createDeco(view),
      update(update) {
        this.decorations = matcher.updateDeco(update, this.decorations);
      },
    }),
    { decorations: (plugin) => plugin.decorations },
  );
}

const FOUND = Decoration.mark({ class: "found" });

export function marking(needle: RegExp | null | undefined): Extension {
  if (!needle) return [];
  return decorateLines((_, text) =>
    [...text.matchAll(needle)].map(({ 0: found, index }) => [index, index + found.length, FOUND]),
  );
}

export function topLine(view: EditorView): number {
  return view.state.doc.lineAt(view.lineBlockAtHeight(view.scrollDOM.scrollTop + 2).from).number;
}

export function scrollToLine(state: EditorState, number: number, y: "center" | "start" | "nearest" = "center") {
  const line = state.doc.line(Math.min(Math.max(number, 1), state.doc.lines));
  return EditorView.scrollIntoView(line.from, { y, yMargin: y === "start" ? 0 : 40 });
}
