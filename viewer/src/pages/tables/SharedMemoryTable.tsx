import { bytes, count, UNKNOWN } from "../../format";
import type { Buffer, SharedMemory } from "../../queries";
import { SourceLink } from "../../ui/names";
import { Meter } from "../../ui/parts";
import { type Column, Table } from "../../ui/Table";

function shape({ shape, dtype, copies }: Buffer): string {
  return shape.length ? `${copies > 1 ? `${copies} × ` : ""}[${shape.join(", ")}] ${dtype ?? ""}` : UNKNOWN;
}

export function SharedMemoryTable({ memory }: { memory: SharedMemory }) {
  const { total_bytes: total, limit_bytes: limit, compile_id: id } = memory;
  const columns: Column<Buffer>[] = [
    { title: "Buffer", cell: (buffer) => <code title={buffer.operation}>{buffer.variable ?? buffer.operation}</code> },
    { title: "Shape", cell: shape },
    {
      title: "Source",
      wide: true,
      cell: ({ source }) =>
        source && (
          <>
            <SourceLink id={id} file={source.file} line={source.line} /> <code class="muted">{source.text}</code>
          </>
        ),
    },
    { title: "Size", numeric: true, cell: (buffer) => bytes(buffer.bytes) },
    { title: "", cell: (buffer) => buffer.bytes !== null && total !== null && <Meter share={buffer.bytes / total} /> },
  ];
  return (
    <>
      {limit !== null && (
        <p>
          It needs <b>{count(total)}</b> bytes, and the device allows <b>{count(limit)}</b>.
        </p>
      )}
      {memory.buffers.length > 0 && <Table label="Buffers" rows={memory.buffers} columns={columns} page={8} />}
      {memory.note && <p class="muted">{memory.note}</p>}
    </>
  );
}
