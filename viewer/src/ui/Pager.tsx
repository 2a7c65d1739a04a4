import type { ComponentChildren } from "preact";
import { count } from "../format";
import { AT_LIST, urlWith } from "../router";
import { Empty } from "./parts";

/** Stands in for an empty page. `title` and the children say why the first page is empty. */
export function NoRows({ page, title, children }: { page: number; title: string; children: ComponentChildren }) {
  return page > 1 ? <Empty title="The list ends before this page" /> : <Empty title={title}>{children}</Empty>;
}

/** Leads to the other pages of a list that the collector gives one page at a time. */
export function Pager({ page, more }: { page: number; more: boolean }) {
  if (page === 1 && !more) return null;
  const link = (to: number, text: string, exists: boolean) =>
    exists ? <a href={urlWith({ page: to > 1 ? to : null }) + AT_LIST}>{text}</a> : <span class="muted">{text}</span>;
  return (
    <nav class="row pager" aria-label="Pages">
      {link(1, "First", page > 1)}
      {link(page - 1, "Previous", page > 1)}
      <span>Page {count(page)}</span>
      {link(page + 1, "Next", more)}
    </nav>
  );
}
