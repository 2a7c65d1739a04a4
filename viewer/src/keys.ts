import { useLayoutEffect, useRef } from "preact/hooks";

/** Page-wide keys. They yield to text fields, and to anything that has already handled the key. */
export function useKeys(actions: Record<string, () => void>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useLayoutEffect(() => {
    const listener = (event: KeyboardEvent) => {
      const typing = event.target instanceof Element && event.target.matches("input:not([type=checkbox]), select");
      const action = latest.current[event.key];
      if (!action || typing || event.defaultPrevented || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      action();
    };
    addEventListener("keydown", listener);
    return () => removeEventListener("keydown", listener);
  }, []);
}
