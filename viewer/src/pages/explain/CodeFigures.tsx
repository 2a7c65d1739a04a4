/** What the compiler made of each load, store, loop and dot, with its Python line and its line of IR. */
import { titleOfStage } from "../../code/languages";
import { bytes, count, spaced, UNKNOWN } from "../../format";
import type { CodeAccess, CodeConversion, CodeDot, CodeLoop, Explanation, Figures } from "../../queries";
import { SourceLink } from "../../ui/names";
import { Card, Facts } from "../../ui/parts";
import { type Column, Table } from "../../ui/Table";
import { Evidence } from "../findings/Evidence";

type Item = CodeAccess | CodeLoop | CodeDot | CodeConversion;

const ROWS = 12;

const words = (...parts: (string | false | null)[]) => parts.filter(Boolean).join(", ");
const tile = (shape: number[], element: string | null) =>
  `${shape.join("×")} ${element?.startsWith("!tt.ptr") ? "pointer" : (element ?? "")}`;

const ACCESSES: Column<CodeAccess>[] = [
  {
    title: "Access",
    cell: ({ kind, argument }) => (
      <>
        {kind} <code>{argument}</code>
      </>
    ),
  },
  { title: "Tile", cell: ({ shape, element }) => tile(shape, element) },
  { title: "Width", numeric: true, help: "Bytes per thread and instruction", cell: (each) => bytes(each.width_bytes) },
  { title: "Coalesced", cell: ({ coalesced }) => (coalesced === null ? UNKNOWN : coalesced ? "yes" : "no") },
  {
    title: "How",
    cell: ({ tma, asynchronous, prefetched, gather }) =>
      words(tma ? "TMA" : asynchronous && "async", prefetched && "prefetched", gather && "gather"),
  },
];

const LOOPS: Column<CodeLoop>[] = [
  { title: "Loop", cell: ({ kind }) => <code>{kind}</code> },
  {
    title: "Pipelined",
    cell: ({ pipelined, stages, warp_specialized }) =>
      words(
        pipelined === null ? UNKNOWN : !pipelined ? "no" : stages ? `${stages} stages` : "yes",
        warp_specialized && "warp-specialized",
      ),
  },
];

const DOTS: Column<CodeDot>[] = [
  { title: "M×N×K", cell: ({ shape }) => shape.join("×") || UNKNOWN },
  { title: "Type", cell: ({ operands, precision }) => words([...new Set(operands)].join("×"), precision) },
  {
    title: "Instruction",
    cell: ({ tensor_cores, instruction, unit }) =>
      tensor_cores === false ? "FMA, no tensor cores" : <code>{instruction ?? unit ?? UNKNOWN}</code>,
  },
];

const CONVERSIONS: Column<CodeConversion>[] = [
  { title: "Tile", cell: ({ shape, element }) => tile(shape, element) },
  { title: "Size", numeric: true, cell: (each) => bytes(each.size_bytes) },
  { title: "Layout", cell: (each) => `${each.source_layout ?? UNKNOWN} → ${each.result_layout ?? UNKNOWN}` },
];

export function CodeFigures({ explanation: { id, figures } }: { explanation: Explanation }) {
  const place = ({ file, line, callers }: Item) =>
    file === null ? (
      UNKNOWN
    ) : (
      <SourceLink
        {...{ id, file, line }}
        title={[{ file, line }, ...callers].map((at) => `${at.file}:${at.line}`).join(", called at ")}
      />
    );
  const loopOf = ({ loop }: Item) => loop !== null && `line ${figures.loops[loop]?.line ?? UNKNOWN}`;
  const section = <T extends Item>(title: string, rows: T[], own: Column<T>[]) => {
    const columns: Column<T>[] = [
      { title: "Line", cell: place },
      ...[...own, { title: "In the loop at", cell: loopOf }].filter((column) => rows.some(column.cell)),
      { title: "IR", numeric: true, cell: (item) => <Evidence id={id} lines={item.evidence.slice(0, 1)} /> },
    ];
    return (
      rows.length > 0 && (
        <>
          <h3>{title}</h3>
          <Table label={title} rows={rows} columns={columns} page={ROWS} />
        </>
      )
    );
  };
  const parts = [
    section("Loads and stores", figures.accesses, ACCESSES),
    section("Loops", figures.loops, LOOPS),
    section("Dots", figures.dots, DOTS),
    section("Layout conversions through shared memory", figures.conversions, CONVERSIONS),
    figures.instructions.length > 0 && <Instructions figures={figures} />,
  ];
  return parts.some(Boolean) ? <Card title="What the compiler made of it">{parts}</Card> : null;
}

function Instructions({ figures: { instructions, stages } }: { figures: Figures }) {
  const summary = (lines: typeof instructions) => {
    const totals = new Map<string, number>();
    for (const [kind, number] of lines.flatMap((line) => Object.entries(line.counts)))
      totals.set(kind, (totals.get(kind) ?? 0) + number);
    const classes = [...totals].sort((a, b) => b[1] - a[1]);
    const all = classes.reduce((sum, [, number]) => sum + number, 0);
    return `${count(all)}: ${classes.map(([kind, number]) => `${count(number)} ${spaced(kind)}`).join(", ")}`;
  };
  const inLoops = instructions.filter((line) => line.in_loop);
  return (
    <>
      <h3>{titleOfStage(stages.at(-1) ?? "")} instructions</h3>
      <Facts
        of={[
          ["In all", summary(instructions)],
          ["In loops", inLoops.length > 0 && summary(inLoops)],
        ]}
      />
    </>
  );
}
