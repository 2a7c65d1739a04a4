import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";
import { count } from "../format";
import { useRemembered } from "../memory";
import { update } from "../router";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** Makes the column sortable. Unknown values come last, either way. */
  key?: (row: T) => number | string | null;
  numeric?: boolean;
  /** Takes the spare width, and is the one that gets cut. */
  wide?: boolean;
  help?: string;
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  /** A column's title in lower case, after a minus for descending. It is the address's `sort`. */
  sort?: string;
  rowClass?: (row: T) => string | undefined;
  page?: number;
}

const sortName = ({ title }: { title: string }) => title.toLowerCase().replaceAll(" ", "_");

export function Table<T>({ label, rows, columns, sort, rowClass, page = 100 }: Props<T>) {
  const [limit, setLimit] = useRemembered(`rows of ${label}`, page);
  const descending = sort?.startsWith("-") ?? false;
  const sorted = columns.find((column) => sortName(column) === sort?.replace("-", ""));
  const ordered = useMemo(() => {
    const key = sorted?.key;
    if (!key) return rows;
    return rows.toSorted((first, second) => {
      const [a, b] = [key(first), key(second)];
      if (a === null || b === null) return Number(a === null) - Number(b === null);
      return (a < b ? -1 : Number(a > b)) * (descending ? -1 : 1);
    });
  }, [rows, sort]);
  const classOf = ({ numeric, wide }: Column<T>) => (numeric ? "numeric" : wide ? "wide" : undefined);
  const sortBy = (column: Column<T>) => {
    const down = column === sorted ? !descending : column.numeric;
    update({ sort: (down ? "-" : "") + sortName(column), page: null });
  };
  return (
    <div class="table">
      <table aria-label={label}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th
                class={classOf(column)}
                title={column.help}
                aria-sort={column === sorted ? (descending ? "descending" : "ascending") : undefined}
              >
                {column.key && sort ? <button onClick={() => sortBy(column)}>{column.title}</button> : column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {ordered.slice(0, limit).map((row) => (
            <tr class={rowClass?.(row)}>
              {columns.map((column) => (
                <td class={classOf(column)}>{column.cell(row)}</td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <button class="more" onClick={() => setLimit(limit * 4)}>
          Show more ({count(limit)} of {count(rows.length)})
        </button>
      )}
    </div>
  );
}
