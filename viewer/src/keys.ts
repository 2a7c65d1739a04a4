import { useLayoutEffect, useRef } from "preact/hooks";

/** Page-wide keys. They yield to text fields, and to anything that has already handled the key. */
export function useKeys(actions: Record<string, (event: KeyboardEvent) => void>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => {
      // The space bar also presses a button.
      const takers = event.key === " " ? "input, select, button, summary" : "input:not([type=checkbox]), select";
      const typing = event.target instanceof Element && event.target.matches(takers);
      const action = latest.current[event.key];
      if (!action || typing || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action(event);
    };
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
