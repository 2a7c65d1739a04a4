/** Goes to another compile of the kernel, and keeps as much of the view as means the same there. */
import { call } from "../../api";
import type { CompileDetail } from "../../queries";
import { compileUrl, go } from "../../router";
import { findStep, stepKeys, stepParameters, stepsOf } from "./steps";

/** The parameters of the same step in another compile; else of that stage's output; else of none. */
async function sameStep(compile: CompileDetail, id: string, query: URLSearchParams) {
  const own = stepsOf(compile);
  const step = findStep(own, query.get("pass"), query.get("stage"));
  // An error shows on the other compile's page.
  const others = step ? await call("show", { id }).then(stepsOf, () => []) : [];
  const key = step && stepKeys(own)[own.indexOf(step)];
  const same = step && (others[stepKeys(others).indexOf(key!)] ?? findStep(others, null, step.stage));
  return same ? stepParameters(same) : { pass: null, stage: null, line: null };
}

export async function goToSibling(compile: CompileDetail, id: string, tab?: string): Promise<void> {
  const query = new URLSearchParams(location.search);
  const isInIr = tab === "lines" && query.get("pane") !== "python";
  const changes = tab === "passes" ? await sameStep(compile, id, query) : isInIr ? { pane: null, line: null } : {};
  go(compileUrl(id, tab, { ...Object.fromEntries(query), ...changes }), { arrival: "alike" });
}
