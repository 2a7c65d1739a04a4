import { useMemo } from "preact/hooks";
import { useLoad, useQuery } from "../../api";
import { CodeView } from "../../code/CodeView";
import { causeLine, fileName } from "../../format";
import type { Explanation } from "../../queries";
import { integer, update, urlWith } from "../../router";
import { Await } from "../../ui/Await";
import { CopyButton } from "../../ui/controls";
import { KernelName } from "../../ui/names";
import { Badge, Empty, Notice, Prose } from "../../ui/parts";
import { isInterpreted } from "../../ui/states";
import { Evidence } from "../findings/Evidence";
import { aboutTheCode, TONES } from "../findings/kinds";
import { functionAt, type LoadedFunction, loadFunctions } from "./functions";
import type { TabProps } from "./tab";

/** The findings to act on whose line lies in this function. */
const findingsIn = (shown: LoadedFunction, functions: LoadedFunction[], explanation?: Explanation) =>
  aboutTheCode(explanation?.findings ?? []).filter(
    ({ severity, file, line }) => severity !== "info" && file && line && functionAt(functions, file, line) === shown,
  );

export function Source({ compile, query }: TabProps) {
  const loading = useLoad(compile.id, () => loadFunctions(compile));
  if (!compile.inputs.functions.length) {
    return (
      <Empty title="This compile has no Python source">It was compiled from IR, or its source was not recorded.</Empty>
    );
  }
  return <Await loading={loading}>{(functions) => <Functions {...{ compile, query, functions }} />}</Await>;
}

function Functions({ compile, query, functions }: TabProps & { functions: LoadedFunction[] }) {
  const explanation = useQuery("explain", isInterpreted(compile) ? null : { id: compile.id }).value;
  const { error } = compile;
  const file = query.get("file") ?? error?.file ?? null;
  const line = integer(query, "line") ?? error?.line ?? null;
  const asked = file !== null && line !== null ? functionAt(functions, file, line) : undefined;
  const shown = asked ?? functions[0]!;
  const faulty = error?.file && error.line !== null && functionAt(functions, error.file, error.line) === shown;
  const findings = findingsIn(shown, functions, explanation);
  const lines = findings.map((finding) => finding.line!);
  const lit = useMemo(() => lines, [lines.join()]);
  return (
    <div class="workbench">
      <nav class="steps" aria-label="Functions">
        <div class="list">
          {functions.map((each) => (
            <a
              class="step plain"
              href={urlWith({ file: each.file, line: each.line })}
              aria-current={each === shown}
              data-replace
            >
              <span class="name">
                <KernelName name={each.name} />
              </span>
              {findingsIn(each, functions, explanation).length > 0 && <Badge tone="warn">findings</Badge>}
              <span class="muted">{fileName(each.file)}</span>
            </a>
          ))}
        </div>
      </nav>
      <div class={faulty && line === error.line ? "stage faulty" : "stage"}>
        <div class="toolbar">
          <h2 class="mono">{shown.file}</h2>
          <span class="spring" />
          <CopyButton text={shown.text} />
        </div>
        {faulty && (
          <Notice tone="bad">
            Line {error.line}: {error.type}: {causeLine(error.message)}
          </Notice>
        )}
        {findings.length > 0 && (
          <div class="marks">
            {findings.map(({ severity, title, line, evidence }) => (
              <Notice tone={TONES[severity]}>
                <a href={urlWith({ file: shown.file, line })} data-replace>
                  Line {line}
                </a>
                : <Prose text={title} /> <Evidence id={compile.id} lines={evidence} />
              </Notice>
            ))}
          </div>
        )}
        {query.has("line") && !asked && (
          <Notice tone="warn">
            {file}:{line} lies outside the functions that were recorded.
          </Notice>
        )}
        <CodeView
          text={shown.text}
          language="python"
          label="Python source"
          firstLine={shown.line}
          line={asked ? line : null}
          lit={lit}
          onLine={(line) => update({ file: shown.file, line })}
        />
      </div>
    </div>
  );
}
