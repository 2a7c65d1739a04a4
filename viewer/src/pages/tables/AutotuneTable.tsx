import { largest } from "../../charts/scales";
import { duration, UNKNOWN, valueText } from "../../format";
import type { Autotune, AutotuneConfig } from "../../queries";
import { compileUrl } from "../../router";
import { Labels } from "../../ui/names";
import { Badge, Meter } from "../../ui/parts";
import { type Column, Table } from "../../ui/Table";

function configText({ config }: AutotuneConfig): string {
  const { kwargs, ...options } = config;
  return Object.entries({ ...(kwargs as object | undefined), ...options })
    .filter(([, value]) => value !== null)
    .map(([name, value]) => `${name}=${valueText(value)}`)
    .join(", ");
}

/** One autotuning: its winner, then its other configs from the quickest. That of the compile `current` is marked. */
export function AutotuneTable({ autotune, current }: { autotune: Autotune; current?: string }) {
  const { kernel, key, rank, cached, margin, winner, configs } = autotune;
  const slowest = largest(configs.map((config) => config.time_ms));
  const order = ({ index, time_ms }: AutotuneConfig) => (index === winner ? -1 : (time_ms ?? Number.MAX_VALUE));
  const columns: Column<AutotuneConfig>[] = [
    {
      title: "Config",
      wide: true,
      cell: (config) => (
        <>
          <a
            class="mono"
            href={config.compile_id ? compileUrl(config.compile_id) : undefined}
            title={configText(config)}
          >
            {configText(config)}
          </a>
          {config.failure && <div class="muted wrap">{config.failure}</div>}
        </>
      ),
    },
    {
      title: "Result",
      cell: ({ index, failure, pruned_by }) => {
        if (index === winner) return <Badge tone="good">chosen</Badge>;
        if (pruned_by) return <Badge>pruned by {pruned_by}</Badge>;
        return failure && <Badge>{winner === null ? "failed" : "rejected"}</Badge>;
      },
    },
    { title: "Time", numeric: true, cell: ({ time_ms }) => (time_ms === null ? UNKNOWN : duration(time_ms)) },
    { title: "", cell: ({ time_ms }) => time_ms !== null && <Meter share={time_ms / slowest} /> },
  ];
  return (
    <div class="autotune">
      <p>
        <b class="mono">{kernel}</b> for <code>{key}</code>
        <span class="muted">
          {rank !== null && ` · rank ${rank}`}
          {autotune.after_warm && " · after warm-up"}
          {cached ? " · read from a cache" : ` · took ${duration(autotune.duration_ms)}`}
          {margin !== null && ` · won by ${(margin * 100).toFixed(1)}%`}
          {autotune.no_gpu && " · chosen without a GPU, so not by speed"}
          {autotune.overlapped && " · another thread called the autotuner meanwhile"}
        </span>
      </p>
      <Labels labels={autotune.labels} job={autotune.job} tab="autotuning" />
      {autotune.error_type && (
        <p class="wrap">
          It ended with {autotune.error_type}: {autotune.error_message}
        </p>
      )}
      <Table
        label="Configs"
        rows={configs.toSorted((a, b) => order(a) - order(b))}
        columns={columns}
        rowClass={(config) => (current && config.compile_id === current ? "current" : undefined)}
        page={12}
      />
    </div>
  );
}
