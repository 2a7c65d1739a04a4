import type { ComponentChildren } from "preact";
import { count } from "../format";
import { useRemembered } from "../memory";
import { update } from "../router";

export interface Column<T> {
  title: string;
  cell: (row: T) => ComponentChildren;
  /** The column's name in the address's `sort`, if the list can be sorted by it. */
  sort?: string;
  /** The first click sorts it from the largest down, as it does a numeric column. */
  descending?: boolean;
  numeric?: boolean;
  /** Takes the spare width, and is the one that gets cut. */
  wide?: boolean;
  help?: string;
}

interface Props<T> {
  label: string;
  rows: T[];
  columns: Column<T>[];
  /** The column by which the collector has sorted the rows, after a minus for descending. */
  sort?: string;
  rowClass?: (row: T) => string | undefined;
  /** How many rows show until the user asks for more. */
  page?: number;
}

export function Table<T>({ label, rows, columns, sort, rowClass, page = 100 }: Props<T>) {
  const [limit, setLimit] = useRemembered(`rows of ${label}`, page);
  const descending = sort?.startsWith("-") ?? false;
  const sorted = columns.find((column) => sort && column.sort === sort.replace("-", ""));
  const classOf = ({ numeric, wide }: Column<T>) => (numeric ? "numeric" : wide ? "wide" : undefined);
  const sortBy = (column: Column<T>) => {
    const down = column === sorted ? !descending : (column.descending ?? column.numeric);
    update({ sort: (down ? "-" : "") + column.sort, page: null });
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
                {column.sort && sort ? <button onClick={() => sortBy(column)}>{column.title}</button> : column.title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.slice(0, limit).map((row) => (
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
