/** What a compile's status, its passes' state and its kind of timing mean, in the same words everywhere. */
import { count, duration, UNKNOWN } from "../format";
import type { Compile, CompileDetail } from "../queries";
import { jobListUrl } from "../router";
import { Badge, type Tone } from "./parts";

const STATUSES: Record<Compile["status"], [Tone, string]> = {
  ok: ["good", "It finished."],
  failed: ["bad", "It raised an error."],
  crashed: ["bad", "The process died during it."],
  running: ["busy", "It has not ended yet."],
  lost: ["warn", "Its host stopped reporting while it ran."],
};

export const PASSES_STATES: Record<Compile["passes_state"], [Tone, label: string, meaning: string]> = {
  verified: ["good", "✓ passes verified", "Replaying these passes reached the job's own code, or its failure."],
  inline: ["good", "✓ passes inline", "These passes were recorded in the job's own compile."],
  unverified: ["warn", "passes unverified", "The job left nothing to compare the replay with."],
  diverged: ["bad", "passes diverged", "The replay did not end as the job did, so these passes may not be the job's."],
  pending: ["busy", "passes pending", "The replay has not finished. If the job has ended, run `triton-trace flush`."],
  failed: ["bad", "replay failed", "The replay could not finish. `triton-trace replay` tries it again."],
  off: ["plain", "no passes", "TRITON_TRACE_PASSES was off, or the compile ended before it had any IR."],
};

export const whyIrIsMissing = ({ imported }: Compile) =>
  imported
    ? "Its bundle left it out, as a stripped bundle does with binaries."
    : "The disk cap dropped it, or it has not arrived.";

export const READINGS: Record<NonNullable<Compile["gpu_reading"]>, string> = {
  exact: "True device times, from CUPTI.",
  held: "Sampled with held events, less their own cost. That is within about 1 µs of the true time.",
  busy: "An upper bound, from plain events on a busy stream: they read a few µs above the true time.",
  idle: "An upper bound, from plain events on an idle stream: each reading includes the launch.",
};

/** The other readings are upper bounds, which are never ranked, summed or compared. */
export const isAccurate = (reading: Compile["gpu_reading"]) => reading === "exact" || reading === "held";

export const isFailure = (status: string) => status === "failed" || status === "crashed";

export const isInterpreted = (compile: Compile) => compile.frontend === "interpreter";

type GpuRole = NonNullable<Compile["gpu_role"]>;

const GPU_ROLES: Record<GpuRole, [Tone, label: string, meaning: string]> = {
  faulted: ["bad", "GPU fault", "A core dump shows that it faulted on the GPU."],
  hung: ["bad", "GPU hang", "It was running when a core dump was taken."],
  fault_suspect: ["warn", "fault suspect", "It was among the last launches before a GPU fault."],
  hang_suspect: ["warn", "hang suspect", "It was among the last launches before the GPU stopped finishing its work."],
};

export function GpuRoleBadge({ role }: { role: GpuRole }) {
  const [tone, label, meaning] = GPU_ROLES[role];
  return (
    <Badge tone={tone} title={meaning}>
      {label}
    </Badge>
  );
}

export function StatusBadge({ compile }: { compile: Compile }) {
  if (compile.rejected) return <Badge title="It failed, and the autotuner went on without it.">rejected</Badge>;
  if (compile.gpu_role && compile.status === "ok") return <GpuRoleBadge role={compile.gpu_role} />;
  if (compile.failed_launches > 0 && compile.status === "ok")
    return (
      <Badge tone="bad" title="It compiled, but a launch of it raised an error.">
        launch raised
      </Badge>
    );
  const [tone, meaning] = STATUSES[compile.status];
  return (
    <Badge tone={tone} title={meaning}>
      {compile.status}
      {compile.status !== "ok" && compile.stage && ` in ${compile.stage}`}
    </Badge>
  );
}

export function PassesBadge({ compile }: { compile: Compile | CompileDetail }) {
  if (isInterpreted(compile)) return <Badge title="It ran under TRITON_INTERPRET=1.">interpreted</Badge>;
  if ("missing_ir" in compile && compile.missing_ir.includes("passes"))
    return (
      <Badge tone="warn" title={whyIrIsMissing(compile)}>
        pass IR missing
      </Badge>
    );
  const [tone, label, meaning] = PASSES_STATES[compile.passes_state];
  return (
    <Badge tone={tone} title={meaning}>
      {label}
    </Badge>
  );
}

export function GpuTime({ ms, reading }: { ms: number | null; reading: Compile["gpu_reading"] }) {
  if (ms === null || reading === null) return <>{UNKNOWN}</>;
  return <span title={READINGS[reading]}>{(isAccurate(reading) ? "" : "< ") + duration(ms)}</span>;
}

export function Spills({ size }: { size: number | null }) {
  return <span class={size ? "warn-text" : undefined}>{size === null ? UNKNOWN : `${count(size)} B`}</span>;
}

interface StatusCountsProps {
  job: string;
  kernel?: string;
  counts: { failed: number; running: number; lost?: number };
}

/** The counts of compiles that have not ended well. Each leads to the list of just those. */
export function StatusCounts({ job, kernel, counts: { failed, running, lost = 0 } }: StatusCountsProps) {
  const badge = (status: string, number: number, tone: Tone) =>
    number > 0 && (
      <a class={`badge ${tone}`} href={jobListUrl(job, "compiles", { kernel, status })}>
        {count(number)} {status}
      </a>
    );
  return <>{[badge("failed", failed, "bad"), badge("running", running, "busy"), badge("lost", lost, "warn")]}</>;
}
