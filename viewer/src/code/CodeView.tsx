import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, lineNumbers } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { hidingLocations, marking, reading, scrollToLine, wrapping } from "./editor";
import type { LanguageName } from "./languages";
import { type Lights, lighting, setLights } from "./lights";

interface Props {
  text: string;
  language: LanguageName;
  label: string;
  /** The number of the text's first line in its file. All other line numbers here count from it. */
  firstLine?: number;
  /** The chosen line. It and the lit ones are scrolled into view. */
  line?: number | null;
  lit?: number[];
  /** Brought to the middle whenever it changes. */
  reveal?: number;
  onLine?: (line: number) => void;
  needle?: string | null;
  hideLocations?: boolean;
  wrap?: boolean;
  /** Read when the text or an option changes. */
  extension?: Extension;
}

export function CodeView(props: Props) {
  const { text, language, label, firstLine = 1, line, lit, reveal, needle, hideLocations, wrap, extension } = props;
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  const onLine = useRef(props.onLine);
  onLine.current = props.onLine;
  const lights: Lights = {
    chosen: line == null ? null : line - firstLine + 1,
    lit: (lit ?? []).map((number) => number - firstLine + 1),
  };

  useLayoutEffect(() => {
    const choose = (state: EditorState, position: number) =>
      onLine.current?.(state.doc.lineAt(position).number + firstLine - 1);
    const state = EditorState.create({
      doc: text.endsWith("\n") ? text.slice(0, -1) : text,
      extensions: [
        reading(language, label),
        lineNumbers({
          formatNumber: (number) => String(number + firstLine - 1),
          domEventHandlers: {
            click(clicked, block) {
              choose(clicked.state, block.from);
              return true;
            },
          },
        }),
        EditorView.updateListener.of(({ state, transactions }) => {
          if (transactions.some((each) => each.isUserEvent("select"))) choose(state, state.selection.main.head);
        }),
        lighting,
        marking(needle),
        hideLocations ? hidingLocations(language) : [],
        wrap ? wrapping : [],
        extension ?? [],
      ],
    });
    const created = (view.current = new EditorView({ state, parent: host.current! }));
    return () => created.destroy();
  }, [text, language, firstLine, needle, hideLocations, wrap, extension]);

  useLayoutEffect(() => {
    const current = view.current!;
    const { doc, selection } = current.state;
    const effects = [setLights.of(lights)];
    const wanted = (lights.chosen === null ? lights.lit : [lights.chosen]).filter((n) => n >= 1 && n <= doc.lines);
    const [first] = wanted;
    const cursorIsThere = current.hasFocus && doc.lineAt(selection.main.head).number === lights.chosen;
    if (first === undefined || cursorIsThere) return current.dispatch({ effects });
    const scroll = wanted.some((number) => isOnScreen(current, number)) ? [] : [scrollToLine(current.state, first)];
    current.dispatch({ effects: [...effects, ...scroll], selection: { anchor: doc.line(first).from } });
  }, [text, language, firstLine, needle, hideLocations, wrap, extension, line, lit]);

  useLayoutEffect(() => {
    if (reveal) view.current!.dispatch({ effects: scrollToLine(view.current!.state, reveal - firstLine + 1) });
  }, [reveal]);

  return <div class="editor" ref={host} />;
}

function isOnScreen(view: EditorView, number: number): boolean {
  const { top, bottom } = view.lineBlockAt(view.state.doc.line(number).from);
  const { scrollTop, clientHeight } = view.scrollDOM;
  return top >= scrollTop && bottom <= scrollTop + clientHeight;
}
