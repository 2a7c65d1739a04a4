/**
 * Keeps what the address does not hold: scroll positions, and what is unfolded. Each entry of the browser's history
 * has its own notes, by page, so Back and a reload find them again.
 */
import { useState } from "preact/hooks";

type Notes = Record<string, unknown>;
type NotesByPage = Record<string, Notes>;

/** What a new entry knows of its page: nothing, what it was like when it was left, or what the last page was like. */
export type Arrival = "anew" | "resume" | "alike";

const STORAGE_KEY = "triton-trace.places";
const MOST_ENTRIES = 50;
const MOST_PAGES = 12;

function stored(): Record<string, NotesByPage> {
  try {
    return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "{}") as Record<string, NotesByPage>;
  } catch {
    return {}; // storage is blocked
  }
}

const entries = stored();
const newId = () => `entry ${Math.random()}`;
const newest = <T>(all: Record<string, T>, count: number) => Object.fromEntries(Object.entries(all).slice(-count));

if (history.state === null) history.replaceState(newId(), "");
addEventListener("pagehide", () => {
  try {
    sessionStorage.setItem(STORAGE_KEY, JSON.stringify(newest(entries, MOST_ENTRIES)));
  } catch {
    // a reload then starts at the top
  }
});

/** The part of an address that says which page it is, without the parameters that only change the view. */
export function pageOf(address: string): string {
  const { pathname, searchParams } = new URL(address, location.href);
  return [pathname, ...["name", "a", "b", "before", "after"].map((name) => searchParams.get(name))].join(" ");
}

const currentEntry = () => (entries[history.state as string] ??= {});
const notesOf = (address: string) => (currentEntry()[pageOf(address)] ??= {});

export const recall = <T>(name: string, address = location.href) => notesOf(address)[name] as T | undefined;

export function remember(name: string, value: unknown): void {
  notesOf(location.href)[name] = value;
}

/** Makes the notes of the history entry for `address`, and returns the id to keep as its state. */
export function nextEntry(address: string, arrival: Arrival): string {
  const { [pageOf(address)]: left = {}, ...others } = currentEntry();
  const notes = { anew: {}, resume: left, alike: notesOf(location.href) }[arrival];
  const id = newId();
  entries[id] = structuredClone({ ...newest(others, MOST_PAGES), [pageOf(address)]: notes });
  return id;
}

/** Like useState, but the value outlasts the component. `name` must be unique in the page. */
export function useRemembered<T>(name: string, initial: T): [T, (value: T) => void] {
  const [, redraw] = useState(0);
  const set = (value: T) => {
    remember(name, value);
    redraw((count) => count + 1);
  };
  return [recall<T>(name) ?? initial, set];
}
