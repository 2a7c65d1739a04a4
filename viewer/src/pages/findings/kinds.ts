/** How each severity and kind of finding is shown. */
import { spaced } from "../../format";
import type { Finding } from "../../queries";
import type { Tone } from "../../ui/parts";

export const TONES: Record<Finding["severity"], Tone> = { error: "bad", warning: "warn", info: "plain" };

/** Words for the kinds whose own name does not read well. */
const KINDS: Partial<Record<Finding["kind"], string>> = {
  after_warm: "after warm-up",
  autotune_disagreement: "ranks disagree",
  gpu_fault: "GPU fault",
  gpu_hang: "GPU hang",
  spill: "spills",
  warning: "compiler warning",
};

export const kindText = ({ kind }: Finding) => KINDS[kind] ?? spaced(kind);

/** Leaves out a compile's error and its launches' errors, which its page shows in cards of their own. */
export const aboutTheCode = (findings: Finding[]) =>
  findings.filter(({ kind }) => kind !== "failure" && kind !== "launch_error");
