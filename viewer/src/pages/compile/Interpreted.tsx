import { useQuery } from "../../api";
import { count, UNKNOWN } from "../../format";
import type { Access, CompileDetail, ValueFinding } from "../../queries";
import { Await } from "../../ui/Await";
import { SourceLink } from "../../ui/names";
import { Card, Facts, Notice } from "../../ui/parts";
import { type Column, Table } from "../../ui/Table";
import { launchArgumentText } from "./Launches";

const VALUE_KINDS: Record<ValueFinding["kind"], string> = {
  made: "made from finite values",
  from_infinity: "made from an infinity",
  loaded: "loaded",
  stored: "stored",
  bit_patterns: "computed on bit patterns",
};

export function Interpreted({ compile: { id } }: { compile: CompileDetail }) {
  const launch = useQuery("interpreted", { id });
  const source: Column<Access | ValueFinding> = {
    title: "Line",
    wide: true,
    cell: ({ file, line, text }) => (
      <>
        <SourceLink {...{ id, file, line }} /> <code title={text ?? undefined}>{text}</code>
      </>
    ),
  };
  const accesses: Column<Access>[] = [
    source,
    { title: "Access", cell: ({ kind, tensor }) => `${kind} ${tensor ?? ""}` },
    { title: "Lanes", numeric: true, cell: ({ lanes }) => count(lanes) },
    { title: "Masked off", numeric: true, cell: ({ masked }) => count(masked) },
    {
      title: "Outside",
      numeric: true,
      help: "Lanes that were not masked off and pointed outside their tensor",
      cell: ({ outside, tensor }) => (
        <span class={outside ? "bad-text" : undefined}>{tensor ? count(outside) : UNKNOWN}</span>
      ),
    },
  ];
  const values: Column<ValueFinding>[] = [
    source,
    { title: "What", cell: ({ value, dtype, kind }) => `${dtype} ${value ?? ""} ${VALUE_KINDS[kind]}` },
    { title: "First program", cell: ({ program }) => `(${program.join(", ")})` },
    { title: "Lanes", numeric: true, cell: ({ lanes }) => count(lanes) },
  ];
  return (
    <Await loading={launch}>
      {(value) => (
        <>
          <Card title="Interpreted launch">
            {value.findings.map((finding) => (
              <Notice tone="warn">{finding}</Notice>
            ))}
            <Facts
              of={[
                ["Grid", value.grid.join(" × ")],
                ["Programs begun", count(value.programs)],
                ["Failed in program", value.failed_program && `(${value.failed_program.join(", ")})`],
                [
                  "Arguments",
                  value.arguments.map((argument) => <code class="block">{launchArgumentText(argument)}</code>),
                ],
              ]}
            />
          </Card>
          {value.accesses.length > 0 && (
            <Card title="Loads and stores">
              <Table label="Loads and stores" rows={value.accesses} columns={accesses} />
            </Card>
          )}
          {value.values.length > 0 && (
            <Card title="Suspect values">
              <Table label="Suspect values" rows={value.values} columns={values} />
            </Card>
          )}
        </>
      )}
    </Await>
  );
}
