import type { CompileDetail, GpuEvent } from "../../queries";
import { Advice, Card, Prose } from "../../ui/parts";
import { Excerpt } from "./Excerpt";

export function GpuEventCard({ compile, event }: { compile: CompileDetail; event: GpuEvent }) {
  const line = event.compile_id === compile.id ? event.lines[0] : undefined;
  return (
    <Card tone="bad" title={event.title}>
      {line && <Excerpt compile={compile} file={line.file} line={line.line} />}
      {event.details
        .filter((detail) => detail !== line?.text)
        .map((detail) => (
          <p class="wrap">
            <Prose text={detail} />
          </p>
        ))}
      <Advice text={event.advice} />
    </Card>
  );
}
