import { textOf } from "../api";
import type { Diff } from "../queries";

export interface LoadedDiff {
  diff: Diff;
  before: string;
  after: string;
  exact: boolean;
}

export async function withTexts(diff: Diff, exact: boolean): Promise<LoadedDiff> {
  const [before, after] = await Promise.all([
    textOf(diff.before.digest, diff.before.compile_id),
    textOf(diff.after.digest, diff.after.compile_id),
  ]);
  return { diff, before, after, exact };
}
