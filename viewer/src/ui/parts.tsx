/** The small pieces that pages are made of. */
import type { ComponentChildren } from "preact";
import { Highlighted } from "../code/Highlighted";
import type { LanguageName } from "../code/languages";
import { useRemembered } from "../memory";
import { CopyButton } from "./controls";

export type Tone = "good" | "bad" | "warn" | "busy" | "plain";

export function Badge({
  tone = "plain",
  title,
  children,
}: {
  tone?: Tone;
  title?: string;
  children: ComponentChildren;
}) {
  return (
    <span class={`badge ${tone}`} title={title}>
      {children}
    </span>
  );
}

interface CardProps {
  title: ComponentChildren;
  aside?: ComponentChildren;
  tone?: Tone;
  children: ComponentChildren;
}

export function Card({ title, aside, tone, children }: CardProps) {
  return (
    <section class={`card ${tone ?? ""}`}>
      <header>
        <h2>{title}</h2>
        {aside && <div class="aside">{aside}</div>}
      </header>
      {children}
    </section>
  );
}

/** A sentence from the collector, which marks code with backticks. */
export function Prose({ text }: { text: string }) {
  return <>{text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</>;
}

const CHECKED = "A trial, or two recorded compiles, showed that it does this to the code. Nothing was timed.";

export function Advice({ text, checked }: { text?: string | null; checked?: boolean }) {
  return text ? (
    <p class="advice">
      <Prose text={text} />{" "}
      {checked && (
        <Badge tone="good" title={CHECKED}>
          ✓ checked
        </Badge>
      )}
    </p>
  ) : null;
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <h3>{title}</h3>
      {children}
    </div>
  );
}

export function Notice({ tone = "plain", children }: { tone?: Tone; children: ComponentChildren }) {
  return (
    <p class={`notice ${tone}`} role="status">
      {typeof children === "string" ? <Prose text={children} /> : children}
    </p>
  );
}

interface FoldProps {
  /** Must be unique in the page, and must not change. */
  name: string;
  open?: boolean;
  /** Follows the children, and is drawn only while it is unfolded. */
  body?: () => ComponentChildren;
  children: ComponentChildren;
}

/** A `details` element that stays as the user left it. */
export function Fold({ name, open = false, body, children }: FoldProps) {
  const [isOpen, setOpen] = useRemembered(`fold ${name}`, open);
  return (
    <details open={isOpen} onToggle={(event) => setOpen(event.currentTarget.open)}>
      {children}
      {isOpen && body?.()}
    </details>
  );
}

type Pair = [name: string, value: ComponentChildren];

const known = ([, value]: Pair) => value !== null && value !== undefined && value !== false && value !== "";

export function Facts({ of, code }: { of: Pair[]; code?: boolean }) {
  return (
    <dl class={code ? "facts code" : "facts"}>
      {of.filter(known).map(([name, value]) => (
        <>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </>
      ))}
    </dl>
  );
}

export function Figures({ of }: { of: Pair[] }) {
  return (
    <dl class="figures">
      {of.filter(known).map(([name, value]) => (
        <div>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Snippet({ text, language = "text" }: { text: string; language?: LanguageName }) {
  return (
    <div class="snippet">
      <pre tabIndex={0}>
        <Highlighted text={text.trimEnd()} language={language} />
      </pre>
      <CopyButton text={text} />
    </div>
  );
}

export function Meter({ share, kind = "" }: { share: number; kind?: string }) {
  return (
    <span class={`meter ${kind}`} aria-hidden="true">
      <span style={{ width: `${share > 0 ? Math.max(Math.min(share, 1) * 100, 2) : 0}%` }} />
    </span>
  );
}
