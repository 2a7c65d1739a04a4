import { count } from "../format";
import { integer, urlWith } from "../router";

export const pageNumber = (query: URLSearchParams) => Math.max(integer(query, "page") ?? 1, 1);

/** Leads to the other pages of a list that the collector gives one page at a time. */
export function Pager({ page, more }: { page: number; more: boolean }) {
  if (page === 1 && !more) return null;
  const link = (to: number, text: string, exists: boolean) =>
    exists ? <a href={urlWith({ page: to > 1 ? to : null })}>{text}</a> : <span class="muted">{text}</span>;
  return (
    <nav class="row pager" aria-label="Pages">
      {link(1, "First", page > 1)}
      {link(page - 1, "Previous", page > 1)}
      <span>Page {count(page)}</span>
      {link(page + 1, "Next", more)}
    </nav>
  );
}
