import type { ComponentChildren } from "preact";
import { useEffect, useRef } from "preact/hooks";
import { shortId, shortName } from "../format";
import { useKeys } from "../keys";
import type { Compile } from "../queries";
import { compileUrl, jobListUrl, jobUrl, url } from "../router";
import { toggleTheme } from "./theme";

const KEYS: [keys: string[], does: string][] = [
  [["↑", "↓"], "Previous or next pass; also ← →, and k j"],
  [["u"], "Fold or unfold the passes that changed nothing"],
  [["p", "n"], "Previous or next match of a search; without one, change in a diff"],
  [["Space", "PgUp", "PgDn"], "Read on in the text, or back"],
  [["1", "2", "3", "4", "5"], "A compile's tabs"],
  [["/"], "The page's search field"],
  [["Ctrl F"], "Find in the text or diff; in Lines, in the pane that has the cursor"],
  [["Esc"], "Leave the text, so that the arrows move between passes"],
  [["t"], "Light or dark"],
  [["?"], "This list"],
];

const icon = document.querySelector<HTMLLinkElement>("link[rel=icon]")!.href;
const isSignedIn = document.getElementById("app")?.hasAttribute("data-signed-in");

type Crumb = [text: string, href?: string];

const CRUMB_LENGTH = 28;

export function crumbsOf({ job, kernel, id }: Pick<Compile, "job" | "kernel" | "id">): Crumb[] {
  const own: Crumb = [shortId(id), compileUrl(id)];
  return job === null
    ? [own]
    : [[job, jobUrl(job)], [shortName(kernel, CRUMB_LENGTH), jobListUrl(job, "compiles", { kernel })], own];
}

interface Props {
  /** For the browser's tab and history. */
  title: string;
  crumbs: Crumb[];
  /** Fills the window and scrolls inside, as editors do. */
  full?: boolean;
  children: ComponentChildren;
}

export function Shell({ title, crumbs, full, children }: Props) {
  useEffect(() => void (document.title = `${title} · triton-trace`), [title]);
  const help = useRef<HTMLDialogElement>(null);
  const showHelp = () => help.current?.showModal();
  useKeys({ t: toggleTheme, "?": showHelp });
  return (
    <>
      <header class="top">
        <nav aria-label="Breadcrumbs">
          <a class="brand" href={url("")}>
            <img src={icon} alt="" width={20} height={20} />
            triton-trace
          </a>
          {crumbs.map(([text, href]) => (href ? <a href={href}>{text}</a> : <span>{text}</span>))}
        </nav>
        <button class="quiet keys" onClick={showHelp}>
          Keys
        </button>
        {isSignedIn && (
          <form method="post" action={url("sign-out")}>
            <button class="quiet">Sign out</button>
          </form>
        )}
        <button class="quiet theme" onClick={toggleTheme} aria-label="Light or dark" title="Light or dark" />
      </header>
      <main class={full ? "full" : undefined}>{children}</main>
      <dialog ref={help} aria-label="Keys">
        <h2>Keys</h2>
        <dl class="facts">
          {KEYS.map(([keys, does]) => (
            <>
              <dt>
                {keys.map((key) => (
                  <kbd>{key}</kbd>
                ))}
              </dt>
              <dd>{does}</dd>
            </>
          ))}
        </dl>
        <button onClick={() => help.current?.close()}>Close</button>
      </dialog>
    </>
  );
}
