import { useLoad } from "../../api";
import { Highlighted } from "../../code/Highlighted";
import { count, fileName } from "../../format";
import type { CompileDetail, Error, LaunchError } from "../../queries";
import { compileUrl, textUrl } from "../../router";
import { Advice, Card, Snippet, type Tone } from "../../ui/parts";
import { DownloadInput } from "./Download";
import { functionAt, loadFunctions } from "./Source";

const AROUND = 2;

export function ErrorCard({ compile, error }: { compile: CompileDetail; error: Error }) {
  const { id, rejected, status, missing_ir } = compile;
  const failedPass = !missing_ir.includes("passes") && compile.passes.find((pass) => pass.ir === null);
  const lastStage = compile.stages.find((stage) => stage.ir === error.last_ir);
  const hasLastIr = !missing_ir.includes(lastStage?.name ?? "passes");
  const where = error.pass ? `${error.pass}, in ${error.stage}` : error.stage;
  const verb = rejected ? "The autotuner rejected it: it failed" : status === "crashed" ? "Crashed" : "Failed";
  return (
    <Card tone={rejected ? "plain" : "bad"} title={where ? `${verb} in ${where}` : verb}>
      <pre class="message">
        <b>{error.type}</b>: {error.message}
      </pre>
      {error.file && error.line !== null && <Excerpt compile={compile} file={error.file} line={error.line} />}
      {error.diagnostics && error.diagnostics !== error.message && <Snippet text={error.diagnostics} />}
      <Advice text={error.advice} />
      {failedPass ? (
        <p class="row">
          <a href={compileUrl(id, "passes", { pass: failedPass.index })}>The IR that went into {failedPass.name}</a>
          <DownloadInput compile={compile} pass={failedPass} />
        </p>
      ) : (
        error.last_ir &&
        hasLastIr && (
          <p>
            <a href={textUrl(error.last_ir)}>The last good IR</a>
          </p>
        )
      )}
    </Card>
  );
}

export function LaunchErrorCard({ error }: { error: LaunchError }) {
  return (
    <Card tone="bad" title={error.count === 1 ? "A launch raised" : `${count(error.count)} launches raised`}>
      <pre class="message">
        <b>{error.type}</b>: {error.message}
      </pre>
      {error.file && <p class="mono">{`${error.file}:${error.line}`}</p>}
      <Advice text={error.advice} />
    </Card>
  );
}

interface ExcerptProps {
  compile: CompileDetail;
  file: string;
  line: number;
  tone?: Tone;
}

export function Excerpt({ compile, file, line, tone = "bad" }: ExcerptProps) {
  const functions = useLoad(compile.id, () => loadFunctions(compile)).value;
  const found = functions && functionAt(functions, file, line);
  if (!found) return <p class="mono">{`${file}:${line}`}</p>;
  const first = Math.max(line - AROUND, found.line);
  return (
    <div class="excerpt">
      <a href={compileUrl(compile.id, "source", { file, line })} title={file}>
        {fileName(file)}:{line} in {found.name}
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
