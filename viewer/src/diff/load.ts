import { callOnce } from "../api";
import type { Diff } from "../queries";

export interface LoadedDiff {
  diff: Diff;
  before: string;
  after: string;
  exact: boolean;
}

/** By digest, so that one pass's output is already here as the next one's input. A pass's text needs its compile's id. */
export const textOf = (digest: string, id?: string) => callOnce("attachment", id ? { digest, id } : { digest });

export async function withTexts(diff: Diff, exact: boolean): Promise<LoadedDiff> {
  const [before, after] = await Promise.all([
    textOf(diff.before.digest, diff.before.compile_id),
    textOf(diff.after.digest, diff.after.compile_id),
  ]);
  return { diff, before, after, exact };
}
