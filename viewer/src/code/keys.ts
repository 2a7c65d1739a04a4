/** The keys for reading a text. They work wherever the cursor is, as it is nowhere after a search or a link. */
import { useLayoutEffect, useRef } from "preact/hooks";
import { useKeys } from "../keys";

/** Scrolls by a screen: the text that has the cursor, or else the page's first. */
function turnPage(by: 1 | -1): void {
  const editor = document.querySelector(".editor:focus-within") ?? document.querySelector(".editor");
  editor?.querySelectorAll(".cm-scroller").forEach((each) => each.scrollBy(0, by * each.clientHeight * 0.9));
}

/** `find` takes Ctrl F from the browser, whose own search would see only the lines that are drawn. */
export function useReadingKeys(find: () => void): void {
  useKeys({
    PageDown: () => turnPage(1),
    PageUp: () => turnPage(-1),
    " ": (event) => turnPage(event.shiftKey ? -1 : 1),
  });
  const latest = useRef(find);
  latest.current = find;
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => {
      if (event.defaultPrevented || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "f") return;
      event.preventDefault();
      latest.current();
    };
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
