/** The Python source of a compile's kernel and its callees. */
import { textOf } from "../../api";
import { splitLines } from "../../diff/rows";
import { fileName } from "../../format";
import type { CompileDetail, SourceFunction } from "../../queries";

export interface LoadedFunction extends SourceFunction {
  text: string;
  lines: string[];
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
