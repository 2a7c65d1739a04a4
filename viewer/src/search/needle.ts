/** A text that the user looks for. */
import { useMemo } from "preact/hooks";

export function needleOf(text: string | null, anyCase: boolean): RegExp | null {
  return text ? new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), anyCase ? "gi" : "g") : null;
}

export const useNeedle = (text: string | null, anyCase: boolean) =>
  useMemo(() => needleOf(text, anyCase), [text, anyCase]);

export const holds = (line: string, needle: RegExp) => line.search(needle) >= 0;
