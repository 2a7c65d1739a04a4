/** The address holds a page's view, so every view can be linked to. memory.ts keeps the reader's place in it. */
import { useLayoutEffect, useState } from "preact/hooks";
import { type Arrival, nextEntry, pageOf, recall, remember } from "./memory";
import { noteScroll, restoreScroll } from "./scrolling";

type Scalar = string | number | boolean;
type Parameters = Record<string, Scalar | Scalar[] | Record<string, Scalar> | null | undefined>;

export interface Address {
  path: string[];
  query: URLSearchParams;
}

// <base> is relative to the first address, so it is fixed before the address changes.
const root = new URL(document.baseURI);
document.querySelector("base")?.setAttribute("href", root.href);

const listeners = new Set<() => void>();

export function url(path: string, parameters: Parameters = {}): string {
  const query = new URLSearchParams();
  for (const [name, value] of Object.entries(parameters)) {
    if (value === null || value === undefined) continue;
    // A list repeats its parameter, and an object is a list of NAME=VALUE.
    const pairs = typeof value === "object" ? Object.entries(value).map((pair) => pair.join("=")) : [value];
    for (const each of Array.isArray(value) ? value : pairs) query.append(name, String(each));
  }
  return root.pathname + path + (query.size ? `?${query}` : "");
}

export const jobUrl = (name: string, parameters?: Parameters) => url("job", { name, ...parameters });
export const textUrl = (digest: string, parameters?: Parameters) => url(`ir/${encodeURIComponent(digest)}`, parameters);
export const compileUrl = (id: string, tab?: string, parameters?: Parameters) =>
  url(`compiles/${encodeURIComponent(id)}${tab ? `/${tab}` : ""}`, parameters);
/** Ends an address that is to open at its page's list, which can lie below the first screen. */
export const AT_LIST = "#list";
export const jobListUrl = (name: string, tab: string, filters: Parameters) =>
  jobUrl(name, { tab, ...filters }) + AT_LIST;

/** In these two, null is a side that the user has yet to choose. */
export const compareUrl = (a: string | null, b: string) => url("compare", { a, b });
export const compareJobsUrl = (before: string | null, after: string | null) => url("compare/jobs", { before, after });

/** The current address with some parameters changed; null removes one. */
export function urlWith(changes: Parameters): string {
  const current = Object.fromEntries(new URLSearchParams(location.search));
  return url(location.pathname.slice(root.pathname.length), { ...current, ...changes });
}

/** The address with the parameters that its page had when the user left it. */
export const asLeft = (address: string) => address + (recall<string>("query", address) ?? "");

function show(): void {
  restoreScroll();
  listeners.forEach((listener) => listener());
}

export function go(address: string, { replace = false, arrival = "anew" as Arrival } = {}): void {
  noteScroll();
  remember("query", location.search);
  const isSamePage = pageOf(address) === pageOf(location.href);
  if (replace) history.replaceState(history.state, "", address);
  else history.pushState(nextEntry(address, isSamePage ? "resume" : arrival), "", address);
  if (location.hash) remember("scroll", undefined);
  show();
}

/** Changes the view without a new history entry, so that Back leaves the page. */
export function update(changes: Parameters): void {
  go(urlWith(changes), { replace: true });
}

export function integer(query: URLSearchParams, name: string): number | null {
  const text = query.get(name) ?? "";
  return /^-?\d+$/.test(text) ? Number(text) : null;
}

export const pageNumber = (query: URLSearchParams) => Math.max(integer(query, "page") ?? 1, 1);

function decode(part: string): string {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

export function currentAddress(): Address {
  const path = location.pathname.slice(root.pathname.length).split("/").filter(Boolean).map(decode);
  return { path, query: new URLSearchParams(location.search) };
}

export function useAddress(): Address {
  const [, redraw] = useState(0);
  useLayoutEffect(() => {
    const listener = () => redraw((count) => count + 1);
    listeners.add(listener);
    return () => void listeners.delete(listener);
  }, []);
  return currentAddress();
}

restoreScroll();
addEventListener("popstate", show);
addEventListener("click", (event) => {
  const link = event.target instanceof Element ? event.target.closest("a") : null;
  const modified = event.button !== 0 || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey;
  if (!link || modified || event.defaultPrevented || link.target || link.hasAttribute("download")) return;
  event.preventDefault();
  go(link.href, { replace: "replace" in link.dataset, arrival: "resume" in link.dataset ? "resume" : "anew" });
});
