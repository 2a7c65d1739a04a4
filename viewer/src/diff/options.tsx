import { count } from "../format";
import type { Diff } from "../queries";
import { Choice, Switch } from "../ui/controls";

export function diffOptions(query: URLSearchParams) {
  const view = query.get("view");
  return {
    view: view === "unified" || view === "text" ? view : "split",
    exact: query.has("exact"),
    everything: query.has("everything"),
  } as const;
}

export function DiffControls({ query, withText }: { query: URLSearchParams; withText?: boolean }) {
  const { view, exact, everything } = diffOptions(query);
  const views = { split: "Side by side", unified: "Unified", ...(withText ? { text: "Text" } : {}) };
  return (
    <>
      {view !== "text" && <Switch name="everything" on={everything} label="All lines" />}
      <Switch name="exact" on={exact} label="Exact" title="Show locations, and count renumbering as a change" />
      <Choice name="view" label="View" value={view} options={views} />
    </>
  );
}

export function DiffSize({ diff }: { diff: Diff }) {
  return (
    <span class="diff-size" title="Lines added and removed">
      <span class="plus">+{count(diff.added)}</span> <span class="minus">−{count(diff.removed)}</span>
    </span>
  );
}
