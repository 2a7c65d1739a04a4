/** What `explain` says of a compile: the findings about its code, and what the code takes of the GPU. */
import type { Loading } from "../../api";
import { bytes, count, microseconds, plural } from "../../format";
import type { Bandwidth, CompileDetail, Explanation, Occupancy } from "../../queries";
import { Await, Card, Notice, Prose } from "../../ui/parts";
import { FindingItem } from "../findings/FindingItem";
import { aboutTheCode } from "../findings/kinds";

const LIMITS: Record<Occupancy["limited_by"][number], string> = {
  warps: "warps",
  programs: "the most programs that it can hold",
  registers: "registers",
  shared_memory: "shared memory",
  tensor_memory: "tensor memory",
};

const percent = (fraction: number) => `${Math.round(fraction * 100)}%`;

export function CodeFindings({ compile, explained }: { compile: CompileDetail; explained: Loading<Explanation> }) {
  const { value } = explained;
  if (
    compile.status !== "ok" &&
    !explained.error &&
    !value?.figures.stages.length &&
    !aboutTheCode(value?.findings ?? []).length
  )
    return null;
  return (
    <Card title="What holds it back">
      {compile.slowdown?.end_us === null && (
        <Notice tone="warn">
          Its launches began to take {(compile.slowdown.slow_us / compile.slowdown.usual_us).toFixed(1)} times as long.
          Launches, below, has the times.
        </Notice>
      )}
      <Await loading={explained}>
        {({ findings: all, figures: { not_examined } }) => {
          const findings = aboutTheCode(all);
          return (
            <div class="findings">
              {findings.every((finding) => finding.severity === "info") && (
                <p>
                  No findings about its code{findings.length > 0 && " to act on"}
                  {not_examined.length > 0 && ", in what was examined"}.
                </p>
              )}
              {findings.map((finding) => (
                <FindingItem finding={finding} among={findings} job={compile.job} compile={compile} />
              ))}
              {not_examined.map((note) => (
                <p class="muted">
                  <Prose text={note} />
                </p>
              ))}
            </div>
          );
        }}
      </Await>
    </Card>
  );
}

export function OccupancyLine({ occupancy, target }: { occupancy: Occupancy; target: string | null }) {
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

export function BandwidthLine({ bandwidth }: { bandwidth: Bandwidth }) {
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
