import type { ComponentChildren } from "preact";
import { count, plural } from "../format";
import { urlWith } from "../router";

interface Props {
  /** The lines that hold the text, in order, and the one that the reader is at. */
  lines: number[];
  current: number | null;
  /** How many more hold it only in locations, which are not shown. */
  hidden: number;
  onLine: (line: number) => void;
}

/** Goes to the first match after the current line, or the last before it, and round at the ends. */
export function stepMatch({ lines, current, onLine }: Props, by: 1 | -1): void {
  const from = current ?? 0;
  const next = by > 0 ? (lines.find((n) => n > from) ?? lines[0]) : (lines.findLast((n) => n < from) ?? lines.at(-1));
  if (next !== undefined) onLine(next);
}

/** The bar above a text that counts a search's matches in it, and steps through them. */
export function Matches(props: Props & { children?: ComponentChildren }) {
  const { lines, current, hidden, children } = props;
  const at = lines.indexOf(current ?? -1);
  return (
    <div class="matches" role="search">
      {children}
      <span role="status">
        {at >= 0 ? `Match ${count(at + 1)} of ${count(lines.length)}` : plural(lines.length, "matching line")}
      </span>
      <button class="quiet" aria-label="Previous match" title="Previous match (p)" onClick={() => stepMatch(props, -1)}>
        ↑
      </button>
      <button class="quiet" aria-label="Next match" title="Next match (n)" onClick={() => stepMatch(props, 1)}>
        ↓
      </button>
      {hidden > 0 && (
        <a href={urlWith({ exact: 1 })} data-replace>
          Show {count(hidden)} more in hidden locations
        </a>
      )}
    </div>
  );
}
