import { openSearchPanel } from "@codemirror/search";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, lineNumbers } from "@codemirror/view";
import { useLayoutEffect, useRef } from "preact/hooks";
import { recall, remember } from "../memory";
import { hidingLocations, marking, reading, scrollToLine, searching, topLine, wrapping } from "./editor";
import { useReadingKeys } from "./keys";
import type { LanguageName } from "./languages";
import { lighting, type Lights, setLights } from "./lights";

interface Props {
  text: string;
  language: LanguageName;
  label: string;
  /** Tells the text from the others that its page can show, to keep its scroll position. Default: the label. */
  name?: string;
  /** The number of the text's first line in its file. All other line numbers here count from it. */
  firstLine?: number;
  /** The chosen line. It and the lit ones are scrolled into view. */
  line?: number | null;
  lit?: number[];
  /** Brought to the middle whenever it changes. */
  reveal?: number;
  onLine?: (line: number) => void;
  needle?: RegExp | null;
  hideLocations?: boolean;
  wrap?: boolean;
  /** Read when the text or an option changes. */
  extension?: Extension;
}

export function CodeView(props: Props) {
  const { text, language, label, firstLine = 1, line, lit, reveal, needle, hideLocations, wrap, extension } = props;
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView | null>(null);
  useReadingKeys(() => openSearchPanel(view.current!));
  const onLine = useRef(props.onLine);
  onLine.current = props.onLine;
  const lights: Lights = {
    chosen: line == null ? null : line - firstLine + 1,
    lit: (lit ?? []).map((number) => number - firstLine + 1),
  };

  // The scroll position is kept with the choice that it belongs to. Another choice is scrolled to.
  const name = `text ${props.name ?? label} ${firstLine}`;
  const choice = useRef("");
  choice.current = [lights.chosen, lights.lit[0], lights.lit.length].join();
  const opening = useRef<"anew" | "as left" | null>(null);

  useLayoutEffect(() => {
    const choose = (state: EditorState, position: number) =>
      onLine.current?.(state.doc.lineAt(position).number + firstLine - 1);
    const state = EditorState.create({
      doc: text.endsWith("\n") ? text.slice(0, -1) : text,
      extensions: [
        searching,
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
    const left = recall<{ top: number; choice: string }>(name);
    opening.current = left?.choice === choice.current ? "as left" : "anew";
    const scrollTo = left && opening.current === "as left" ? scrollToLine(state, left.top, "start") : undefined;
    const created = (view.current = new EditorView({ state, parent: host.current!, scrollTo }));
    created.scrollDOM.addEventListener("scroll", () =>
      remember(name, { top: topLine(created), choice: choice.current }),
    );
    return () => created.destroy();
  }, [name, text, language, firstLine, needle, hideLocations, wrap, extension]);

  useLayoutEffect(() => {
    const current = view.current!;
    const { doc, selection } = current.state;
    const effects = [setLights.of(lights)];
    const wanted = (lights.chosen === null ? lights.lit : [lights.chosen]).filter((n) => n >= 1 && n <= doc.lines);
    const [first] = wanted;
    const cursorIsThere =
      current.dom.matches(":focus-within") && doc.lineAt(selection.main.head).number === lights.chosen;
    const stays = opening.current === "as left" || first === undefined || cursorIsThere;
    // A new editor has not measured its lines yet.
    const isSeen = !opening.current && wanted.some((number) => isOnScreen(current, number));
    opening.current = null;
    const left = recall<{ top: number }>(name);
    if (left) remember(name, { ...left, choice: choice.current });
    if (stays) return current.dispatch({ effects });
    const scroll = isSeen ? [] : [scrollToLine(current.state, first)];
    current.dispatch({ effects: [...effects, ...scroll], selection: { anchor: doc.line(first).from } });
  }, [name, text, language, firstLine, needle, hideLocations, wrap, extension, line, lit]);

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
