import { largest } from "../../charts/scales";
import { isBinaryStage } from "../../code/languages";
import { bytes, duration } from "../../format";
import type { CompileDetail, Stage } from "../../queries";
import { compileUrl } from "../../router";
import { Card, Meter } from "../../ui/parts";
import { type Column, Table } from "../../ui/Table";
import { isSass, stepsOf } from "../passes/steps";
import { Download } from "./Download";

export function Stages({ compile }: { compile: CompileDetail }) {
  const { id, stages, passes, missing_ir } = compile;
  if (!stages.length) return null;
  const longest = largest(stages.map((stage) => stage.duration_ms));
  const slowest = (stage: Stage) =>
    passes.filter((pass) => pass.stage === stage.name).sort((a, b) => b.duration_ms - a.duration_ms)[0];
  const columns: Column<Stage>[] = [
    {
      title: "Stage",
      cell: ({ name, ir }) =>
        missing_ir.includes(name) ? (
          name
        ) : ir && isBinaryStage(name) ? (
          <Download compile={compile} step={{ stage: name }} label={`${name} ↓`} />
        ) : (
          <a href={ir ? compileUrl(id, "passes", { stage: name }) : undefined}>{name}</a>
        ),
    },
    {
      title: "Slowest pass",
      wide: true,
      cell: (stage) => {
        const pass = slowest(stage);
        return (
          pass && (
            <>
              <a class="mono" href={compileUrl(id, "passes", { pass: pass.index })}>
                {pass.name}
              </a>{" "}
              <span class="muted">{duration(pass.duration_ms)}</span>
            </>
          )
        );
      },
    },
    {
      title: "Output",
      numeric: true,
      cell: ({ name, size }) => (missing_ir.includes(name) ? "not in this store" : bytes(size)),
    },
    { title: "Time", numeric: true, cell: (stage) => duration(stage.duration_ms) },
    { title: "", cell: ({ duration_ms }) => duration_ms !== null && <Meter share={duration_ms / longest} /> },
  ];
  return (
    <Card
      title="Stages"
      aside={stepsOf(compile).some(isSass) && <a href={compileUrl(id, "passes", { stage: "sass" })}>Read the SASS</a>}
    >
      <Table label="Stages" rows={stages} columns={columns} />
    </Card>
  );
}
