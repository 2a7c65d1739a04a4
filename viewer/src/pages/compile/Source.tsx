import { useLoad } from "../../api";
import { CodeView } from "../../code/CodeView";
import { textOf } from "../../diff/load";
import { splitLines } from "../../diff/rows";
import { fileName } from "../../format";
import type { CompileDetail, SourceFunction } from "../../queries";
import { integer, update, urlWith } from "../../router";
import { CopyButton } from "../../ui/controls";
import { Await, Empty, Notice } from "../../ui/parts";
import type { TabProps } from "./tab";

export interface LoadedFunction extends SourceFunction {
  text: string;
  lines: string[];
}

/** An assembler's complaint lies amid its log, and the front end's ends its message. */
function gist(message: string) {
  const lines = message.trim().split("\n");
  return lines.slice(1).find((line) => /\b(error|fatal) *:/.test(line)) ?? lines.at(-1);
}

export function loadFunctions(compile: CompileDetail): Promise<LoadedFunction[]> {
  const load = async (source: SourceFunction) => {
    const text = await textOf(source.digest);
    return { ...source, text, lines: splitLines(text) };
  };
  return Promise.all(compile.inputs.functions.map(load));
}

/** The same file may be named with another rank's folder, so its name alone is the second choice. */
export function functionAt(functions: LoadedFunction[], file: string, line: number): LoadedFunction | undefined {
  const holding = functions.filter((each) => line >= each.line && line < each.line + each.lines.length);
  return holding.find((each) => each.file === file) ?? holding.find((each) => fileName(each.file) === fileName(file));
}

export function Source({ compile, query }: TabProps) {
  const loading = useLoad(compile.id, () => loadFunctions(compile));
  const { error } = compile;
  const file = query.get("file") ?? error?.file ?? null;
  const line = integer(query, "line") ?? error?.line ?? null;
  if (!compile.inputs.functions.length) {
    return (
      <Empty title="This compile has no Python source">It was compiled from IR, or its source was not recorded.</Empty>
    );
  }
  return (
    <Await loading={loading}>
      {(functions) => {
        const asked = file !== null && line !== null ? functionAt(functions, file, line) : undefined;
        const shown = asked ?? functions[0]!;
        const faulty = error?.file && error.line !== null && functionAt(functions, error.file, error.line) === shown;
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
                    <span class="name">{each.name}</span>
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
                  Line {error.line}: {error.type}: {gist(error.message)}
                </Notice>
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
                onLine={(line) => update({ file: shown.file, line })}
              />
            </div>
          </div>
        );
      }}
    </Await>
  );
}
