import { HIGHLIGHTERS, type LanguageName } from "./languages";

/** A line of IR or a few of Python, outside an editor. */
export function Highlighted({ text, language }: { text: string; language: LanguageName }) {
  const tokens = HIGHLIGHTERS[language](text);
  return (
    <code>
      {tokens.map(([from, to, classes], index) => [
        text.slice(tokens[index - 1]?.[1] ?? 0, from),
        <span class={classes}>{text.slice(from, to)}</span>,
      ])}
      {text.slice(tokens.at(-1)?.[1] ?? 0)}
    </code>
  );
}
