/** Ctrl F in a diff. The editors' own search would see one side only, and none of the folded lines. */
import { useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  text: string;
  onText: (text: string | null) => void;
  onStep: (by: 1 | -1) => void;
}

export function FindField({ text, onText, onStep }: Props) {
  const input = useRef<HTMLInputElement>(null);
  useLayoutEffect(() => input.current!.focus(), []);
  return (
    <input
      ref={input}
      type="search"
      aria-label="Find in both sides"
      placeholder="Find in both sides"
      spellcheck={false}
      value={text}
      onInput={(event) => onText(event.currentTarget.value)}
      onKeyDown={(event) => {
        if (event.key === "Enter") onStep(event.shiftKey ? -1 : 1);
        if (event.key === "Escape") onText(null);
      }}
    />
  );
}
