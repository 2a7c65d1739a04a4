import { callOnce } from "../api";
import type { Diff } from "../queries";

export interface LoadedDiff {
  diff: Diff;
  before: string;
  after: string;
  exact: boolean;
}

/** By digest, so that one pass's output is already here as the next one's input. */
export const textOf = (digest: string) => callOnce("attachment", { digest });

export async function withTexts(diff: Diff, exact: boolean): Promise<LoadedDiff> {
  const [before, after] = await Promise.all([textOf(diff.before.digest), textOf(diff.after.digest)]);
  return { diff, before, after, exact };
}
