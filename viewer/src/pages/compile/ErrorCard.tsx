import { count } from "../../format";
import type { CompileDetail, Error, LaunchError } from "../../queries";
import { compileUrl, textUrl } from "../../router";
import { Labels } from "../../ui/names";
import { Advice, Card, Snippet } from "../../ui/parts";
import { DownloadInput } from "./Download";
import { Excerpt } from "./Excerpt";

export function ErrorCard({ compile, error }: { compile: CompileDetail; error: Error }) {
  const { id, rejected, status, missing_ir } = compile;
  const failedPass = !missing_ir.includes("passes") && compile.passes.find((pass) => pass.ir === null);
  const lastStage = compile.stages.find((stage) => stage.ir === error.last_ir);
  const hasLastIr = !missing_ir.includes(lastStage?.name ?? "passes");
  const diagnostics = error.diagnostics?.trimEnd() ?? "";
  const where = error.pass ? `${error.pass}, in ${error.stage}` : error.stage;
  const verb = rejected ? "The autotuner rejected it: it failed" : status === "crashed" ? "Crashed" : "Failed";
  return (
    <Card tone={rejected ? "plain" : "bad"} title={where ? `${verb} in ${where}` : verb}>
      <pre class="message">
        <b>{error.type}</b>: {error.message}
      </pre>
      {error.file && error.line !== null && <Excerpt compile={compile} file={error.file} line={error.line} />}
      {!`${error.type}: ${error.message}`.includes(diagnostics) && <Snippet text={diagnostics} />}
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
      <Labels labels={error.labels} job={null} />
      <Advice text={error.advice} />
    </Card>
  );
}
