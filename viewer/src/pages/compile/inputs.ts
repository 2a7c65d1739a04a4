/** How a compile's arguments and options are shown. */
import { valueText } from "../../format";
import type { Argument } from "../../queries";

/** True for the options that users set, such as `num_warps`. */
export const isTuned = ([name]: [string, unknown]) => /^(?:num_|maxnreg|waves_per_eu|matrix_instr|kpack)/.test(name);

export function argumentText({ type, value, attributes }: Argument): string {
  const notes = Object.entries(attributes).map(([name, each]) => `${name.replace("tt.", "")} ${valueText(each)}`);
  return value === null ? [type, ...notes].join(", ") : `= ${value}`;
}
