import { classHighlighter, highlightCode } from "@lezer/highlight";
import type { ComponentChild } from "preact";
import { LANGUAGES, type LanguageName } from "./languages";

/** A few lines of code, outside an editor. */
export function Highlighted({ text, language }: { text: string; language: LanguageName }) {
  const tree = LANGUAGES[language]?.parser.parse(text);
  if (!tree) return <code>{text}</code>;
  const parts: ComponentChild[] = [];
  highlightCode(
    text,
    tree,
    classHighlighter,
    (part, classes) => parts.push(classes ? <span class={classes}>{part}</span> : part),
    () => parts.push("\n"),
  );
  return <code>{parts}</code>;
}
