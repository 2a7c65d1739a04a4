import type { EditorView } from "@codemirror/view";

/** Follows by line, not by pixel: each editor only estimates the height of the lines that it has not drawn. */
export function keepLevel(views: EditorView[]): void {
  let leader = views.at(-1);
  views.forEach((view, index) => {
    const other = views[1 - index];
    if (!other) return;
    for (const name of ["wheel", "pointerdown", "keydown"]) {
      view.dom.addEventListener(name, () => (leader = view), { passive: true, capture: true });
    }
    const follow = () => {
      if (leader !== view) return;
      const { scrollTop } = view.scrollDOM;
      const block = view.lineBlockAtHeight(scrollTop);
      const level = other.lineBlockAt(other.state.doc.line(view.state.doc.lineAt(block.from).number).from);
      other.scrollDOM.scrollTop = level.top + scrollTop - block.top;
    };
    view.scrollDOM.addEventListener("scroll", () => {
      follow();
      requestAnimationFrame(() => requestAnimationFrame(follow)); // once both have measured what came into view
    });
  });
}
