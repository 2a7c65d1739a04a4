/** What a job's lists share: their properties and filters. */
import type { ComponentChild } from "preact";
import { integer, update, urlWith } from "../../router";
import { SearchField } from "../../ui/controls";

export interface ListProps {
  job: string;
  query: URLSearchParams;
  tabs: ComponentChild;
}

const NONE = { kernel: null, status: null, cache: null, rank: null, label: null, filter: null, sort: null, page: null };

/** One of the job's tabs, with these filters and no others. */
export const listUrl = (tab: string, filters: Record<string, string> = {}) => urlWith({ ...NONE, tab, ...filters });

/** A label's text, as the collector takes it. A name alone stands for an empty value. */
export function labelOf(query: URLSearchParams): string | null {
  const label = query.get("label");
  return label && !label.includes("=") ? `${label}=` : label;
}

export function RankAndLabel({ query }: { query: URLSearchParams }) {
  return (
    <>
      <input
        type="number"
        min={0}
        aria-label="Rank"
        placeholder="Rank"
        value={integer(query, "rank") ?? ""}
        onInput={(event) => update({ rank: event.currentTarget.value || null, page: null })}
      />
      <SearchField
        secondary
        label="Label, as NAME=VALUE"
        value={query.get("label")}
        onValue={(label) => update({ label, page: null })}
      />
    </>
  );
}

export function ClearFilters({ tab }: { tab: string }) {
  return <a href={listUrl(tab)}>Clear the filters</a>;
}
