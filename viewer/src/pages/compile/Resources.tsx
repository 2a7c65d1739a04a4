/** What a compile's code takes of the GPU. */
import { useQuery } from "../../api";
import { bytes, count, microseconds, plural, spaced } from "../../format";
import type { Bandwidth, CompileDetail, Explanation, Occupancy } from "../../queries";
import { Advice, Card, Figures, Notice } from "../../ui/parts";
import { Spills } from "../../ui/states";
import { SharedMemoryTable } from "../tables/SharedMemoryTable";

const LIMITS: Record<Occupancy["limited_by"][number], string> = {
  warps: "warps",
  programs: "the most programs that it can hold",
  registers: "registers",
  shared_memory: "shared memory",
  tensor_memory: "tensor memory",
};

const percent = (fraction: number) => `${Math.round(fraction * 100)}%`;

/** A label and a text for a figure, such as "Stack" and "96 B" for `stack_bytes`. */
function figure(name: string, value: number): [string, string] {
  const label = spaced(name.replace(/_bytes$/, ""));
  return [label.charAt(0).toUpperCase() + label.slice(1), name.endsWith("_bytes") ? bytes(value) : count(value)];
}

export function Resources({ compile, figures }: { compile: CompileDetail; figures?: Explanation["figures"] }) {
  const { id, resources, error, passes_state, target } = compile;
  const { registers, spill_store_bytes, spill_load_bytes, shared_bytes, warnings, ...others } = resources;
  const memory = useQuery("shared_memory", shared_bytes || error?.required ? { id } : null).value;
  if (registers === null && shared_bytes === null && !warnings.length && !memory) return null;
  return (
    <Card
      title="Resources"
      aside={passes_state === "pending" && <span class="muted">Spills are known after replay</span>}
    >
      <Figures
        of={[
          ["Registers", count(registers)],
          ["Spill stores", <Spills size={spill_store_bytes} />],
          ["Spill loads", <Spills size={spill_load_bytes} />],
          ["Shared memory", bytes(shared_bytes)],
          ...Object.entries<number | null>(others).flatMap(([name, value]) =>
            value === null ? [] : [figure(name, value)],
          ),
        ]}
      />
      {figures?.occupancy && <OccupancyLine occupancy={figures.occupancy} target={target} />}
      {figures?.bandwidth && <BandwidthLine bandwidth={figures.bandwidth} />}
      {warnings.map((warning) => (
        <Notice tone="warn">
          <code class="wrap">{warning}</code>
        </Notice>
      ))}
      {(!!memory?.buffers.length || !!memory?.note) && <h3>Shared memory</h3>}
      {memory && <SharedMemoryTable memory={memory} />}
      <Advice text={memory?.advice} checked={memory?.checked} />
    </Card>
  );
}

function OccupancyLine({ occupancy, target }: { occupancy: Occupancy; target: string | null }) {
  const { programs, warps, max_warps, fraction, limited_by } = occupancy;
  const limits = limited_by.map((limit) => LIMITS[limit]).join(" and ");
  return (
    <p>
      <b>Occupancy {percent(fraction)}:</b>{" "}
      {programs
        ? `${plural(programs, "program")} per ${target?.startsWith("cuda") ? "SM" : "processor"}, ${warps} of ${max_warps} warps`
        : "no program fits"}
      {programs > 0 && limited_by.join() === "warps" ? "" : `, limited by ${limits}`}.
    </p>
  );
}

function BandwidthLine({ bandwidth }: { bandwidth: Bandwidth }) {
  const rate = (gb: number) => `${count(Math.round(gb))} GB/s`;
  return (
    <p>
      <b>Bandwidth about {rate(bandwidth.gb_per_second)}:</b> {percent(bandwidth.fraction)} of the peak of{" "}
      {rate(bandwidth.peak_gb_per_second)}.{" "}
      <span class="muted">
        An estimate: {bytes(bandwidth.bytes_read)} read and {bytes(bandwidth.bytes_written)} written in{" "}
        {microseconds(bandwidth.gpu_time_us)}.
      </span>
    </p>
  );
}
