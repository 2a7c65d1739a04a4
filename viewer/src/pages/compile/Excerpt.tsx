import { useLoad } from "../../api";
import { Highlighted } from "../../code/Highlighted";
import { place } from "../../format";
import type { CompileDetail } from "../../queries";
import { compileUrl } from "../../router";
import type { Tone } from "../../ui/parts";
import { functionAt, loadFunctions } from "./functions";

const AROUND = 2;

interface ExcerptProps {
  compile: CompileDetail;
  file: string;
  line: number;
  tone?: Tone;
}

/** A marked line of the kernel's source, with its neighbours. */
export function Excerpt({ compile, file, line, tone = "bad" }: ExcerptProps) {
  const functions = useLoad(compile.id, () => loadFunctions(compile)).value;
  const found = functions && functionAt(functions, file, line);
  if (!found) return <p class="mono">{`${file}:${line}`}</p>;
  const first = Math.max(line - AROUND, found.line);
  return (
    <div class="excerpt">
      <a href={compileUrl(compile.id, "source", { file, line })} title={file}>
        {place(file, line)} in {found.name}
      </a>
      {found.lines.slice(first - found.line, line + AROUND + 1 - found.line).map((text, index) => (
        <div class={first + index === line ? `code-line marked ${tone}` : "code-line"}>
          <span class="number">{first + index}</span>
          <Highlighted text={text} language="python" />
        </div>
      ))}
    </div>
  );
}
