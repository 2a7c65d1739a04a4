/** Controls whose state is a parameter of the address. */
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { useKeys } from "../keys";
import { update, urlWith } from "../router";

export function Switch({ name, on, label, title }: { name: string; on: boolean; label: string; title?: string }) {
  return (
    <label class="switch" title={title}>
      <input type="checkbox" checked={on} onChange={() => update({ [name]: on ? null : 1 })} />
      {label}
    </label>
  );
}

interface ChoiceProps {
  name: string;
  label: string;
  value: string;
  /** The first is the default, which the address leaves out. */
  options: Record<string, string>;
}

export function Choice({ name, label, value, options }: ChoiceProps) {
  return (
    <nav class="choice" aria-label={label}>
      {Object.entries(options).map(([option, text], index) => (
        <a href={urlWith({ [name]: index ? option : null })} aria-current={option === value} data-replace>
          {text}
        </a>
      ))}
    </nav>
  );
}

export function Select({ name, label, value, options }: ChoiceProps) {
  return (
    <select
      aria-label={label}
      value={value}
      onChange={(event) => update({ [name]: event.currentTarget.value || null, page: null })}
    >
      {Object.entries(options).map(([option, text]) => (
        <option value={option}>{text}</option>
      ))}
    </select>
  );
}

const TYPING_PAUSE_MS = 200;

interface FieldProps {
  label: string;
  value: string | null;
  /** Also applies when the user pauses, not only on Enter. */
  eager?: boolean;
  /** The key / goes to another field of the page. */
  secondary?: boolean;
  onValue: (value: string | null) => void;
}

export function SearchField({ label, value, eager, secondary, onValue }: FieldProps) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number>(undefined);
  const apply = (typed: string) => {
    clearTimeout(timer.current);
    onValue(typed || null);
  };
  useLayoutEffect(() => () => clearTimeout(timer.current), []);
  // While the user types, the field is ahead of the address, and must not be set back to it.
  useLayoutEffect(() => {
    if (input.current !== document.activeElement) input.current!.value = value ?? "";
  }, [value]);
  useKeys(secondary ? {} : { "/": () => input.current?.select() });
  return (
    <input
      ref={input}
      type="search"
      aria-label={label}
      placeholder={label}
      spellcheck={false}
      onInput={({ currentTarget: { value: typed } }) => {
        clearTimeout(timer.current);
        if (!typed) apply(typed);
        else if (eager) timer.current = setTimeout(() => apply(typed), TYPING_PAUSE_MS);
      }}
      onKeyDown={({ key, currentTarget }) => {
        if (key === "Enter") apply(currentTarget.value);
        if (key === "Enter" || (key === "Escape" && !currentTarget.value)) currentTarget.blur();
      }}
    />
  );
}

export function CopyButton({ text }: { text: string }) {
  const [label, setLabel] = useState("Copy");
  // Browsers give no clipboard to a page served over plain HTTP from another host.
  if (!isSecureContext) return null;
  const copy = async () => {
    setLabel(
      await navigator.clipboard.writeText(text).then(
        () => "Copied",
        () => "Not allowed",
      ),
    );
    setTimeout(() => setLabel("Copy"), 1500);
  };
  return <button onClick={copy}>{label}</button>;
}
