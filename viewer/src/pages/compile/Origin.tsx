import { moment, place, shortId } from "../../format";
import type { CodeLine, CompileDetail } from "../../queries";
import { compileUrl } from "../../router";
import { Labels } from "../../ui/names";
import { Card, Facts, Snippet } from "../../ui/parts";

function Place({ at }: { at: CodeLine }) {
  return (
    <div title={at.file}>
      {place(at.file, at.line)}
      {at.function && <span class="muted"> in {at.function}</span>}
      {at.text && <code class="block">{at.text}</code>}
    </div>
  );
}

export function Origin({ compile }: { compile: CompileDetail }) {
  const { call_site, torch, command, versions, recompiled_from: original } = compile;
  return (
    <Card title="Origin">
      <Facts
        of={[
          ["Started", moment(compile.start_us) + (compile.after_warm ? ", after warm-up" : "")],
          ["Imported", compile.imported && "from a bundle, as its sender recorded it"],
          ["Recompiled", original && <a href={compileUrl(original)}>from {shortId(original)}, with no GPU</a>],
          ["Labels", Object.keys(compile.labels).length > 0 && <Labels labels={compile.labels} job={compile.job} />],
          ["Request", compile.request_trace_id && <code>{compile.request_trace_id}</code>],
          ["Called at", call_site && <Place at={call_site} />],
          ["Model", !!torch?.model_lines.length && torch.model_lines.map((line) => <Place at={line} />)],
          ["Graph", torch && [torch.compile_id, torch.direction].filter(Boolean).join(", ")],
          ["Symbol", compile.symbol && compile.symbol !== compile.kernel && <code>{compile.symbol}</code>],
          ["Front end", compile.frontend],
          ["Host", compile.host],
          ["GPU", compile.gpu],
          ["Command", command.length > 0 && <code>{command.join(" ")}</code>],
          ["Overridden", compile.overridden.join(", ")],
          [
            "Versions",
            Object.entries(versions)
              .map((pair) => pair.join(" "))
              .join(", "),
          ],
          ["Hash", compile.hash && <code>{compile.hash}</code>],
        ]}
      />
      <Snippet text={`triton-trace bundle ${shortId(compile.id)}`} />
    </Card>
  );
}
