import { useQuery } from "../../api";
import { Histogram, OverTime } from "../../charts/launches";
import { count, launches, microseconds, moment, UNKNOWN } from "../../format";
import type { CompileDetail, Launch, LaunchArgument, LaunchWindow, Slowdown } from "../../queries";
import { Card, Figures, Notice } from "../../ui/parts";
import { GpuTime, READINGS } from "../../ui/states";
import { type Column, Table } from "../../ui/Table";

export function launchArgumentText({ name, dtype, shape, value }: LaunchArgument): string {
  return shape ? `${name}: ${dtype}[${shape.join(", ")}]` : `${name}=${value ?? dtype ?? "None"}`;
}

const COLUMNS: Column<Launch>[] = [
  { title: "First launches", cell: ({ index, benchmark }) => `${index + 1}${benchmark ? " (autotuner)" : ""}` },
  { title: "Grid", cell: ({ grid }) => grid.join(" × ") || UNKNOWN },
  {
    title: "Arguments",
    wide: true,
    cell: (launch) => {
      const text = launch.arguments.map(launchArgumentText).join(", ");
      return <code title={text}>{text}</code>;
    },
  },
  {
    title: "GPU time",
    numeric: true,
    cell: ({ gpu_time_us, reading }) => <GpuTime ms={gpu_time_us && gpu_time_us / 1000} reading={reading} />,
  },
];

const rate = ({ count, start_us, end_us }: LaunchWindow) => count / (Math.max(end_us - start_us, 1) / 1e6);

function whyUntimed({ launches, launches_complete, gpu }: CompileDetail): string {
  if (launches === null) return "Its launches were not counted: the tracer does not see them, or timing was off.";
  if (launches === 0) return launches_complete ? "It was never launched." : "No launch has been reported yet.";
  return gpu === null
    ? "No launch has a GPU time, and no GPU was recorded."
    : "No launch has a GPU time. Inside a CUDA graph, only TRITON_TRACE_TIMING=exact takes one.";
}

function SlowdownNotice({ slowdown: { number, start_us, end_us, usual_us, slow_us } }: { slowdown: Slowdown }) {
  return (
    <Notice tone={end_us === null ? "warn" : "plain"}>
      On {moment(start_us)}, launches of the same sizes slowed down from {microseconds(usual_us)} to{" "}
      {microseconds(slow_us)}.{" "}
      {end_us === null ? "They were not seen to recover." : `They recovered on ${moment(end_us)}.`}
      {number > 1 && ` That was the latest of ${count(number)} slowdowns.`}
    </Notice>
  );
}

export function Launches({ compile }: { compile: CompileDetail }) {
  const { id, launch_times: times, first_launches: first } = compile;
  const all = useQuery("launch_windows", compile.launches ? { id } : null).value ?? [];
  const timed = all.filter((window) => window.median_us !== null && window.reading === times?.reading);
  const busy = all.filter((window) => window.count > 0);
  const time = (us?: number) => times && <GpuTime ms={us! / 1000} reading={times.reading} />;
  if (compile.status !== "ok" && !compile.launches) return null;
  return (
    <Card title="Launches">
      <Figures
        of={[
          ["Count", !!compile.launches && launches(compile.launches, compile.launches_complete)],
          ["By the autotuner", compile.benchmark_launches > 0 && count(compile.benchmark_launches)],
          ["Timed", times && count(times.samples)],
          ["Median", time(times?.p50_us)],
          ["p90", time(times?.p90_us)],
          ["p99", time(times?.p99_us)],
          ["Total, estimated", times && <GpuTime ms={compile.gpu_total_ms} reading={compile.gpu_reading} />],
        ]}
      />
      <p class="muted">
        {times ? READINGS[times.reading] : whyUntimed(compile)}
        {!!times?.idle_samples && ` Readings from an idle stream are left out (${count(times.idle_samples)}).`}
      </p>
      {compile.slowdown && <SlowdownNotice slowdown={compile.slowdown} />}
      <div class="charts">
        {!!times?.histogram.length && <Histogram times={times} />}
        {timed.length > 0 ? (
          <OverTime
            title="Median GPU time, over time"
            windows={timed}
            value={(each) => each.median_us!}
            label={microseconds}
          />
        ) : (
          busy.length > 1 && (
            <OverTime
              title="Launches a second"
              windows={busy}
              value={rate}
              label={(n) => count(Number(n.toPrecision(3)))}
            />
          )
        )}
      </div>
      {first.length > 0 && <Table label="First launches" rows={first} columns={COLUMNS} page={4} />}
    </Card>
  );
}
