"""Turns the result of a replay, of a trial, or of inline passes, into spans and attachments."""

import os
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from triton_trace.base import clock
from triton_trace.journal import Attributes, Span, Value
from triton_trace.replay.task import Task
from triton_trace.replay.task_files import SavedTask
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace_proto import ids, timeline
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import ReplayResult
from triton_trace_proto.trials.records import TrialResult
from triton_trace_proto.v1.attachments_pb2 import Attachment


class ReplayOutput:
    def __init__(self, writer: OutboxWriter, ir_url: str | None = None) -> None:
        self._writer = writer
        self._ir_url = ir_url

    def publish(self, task: Task, result: ReplayResult, attachments: Sequence[Attachment]) -> bool:
        """Write a replay's spans and attachments to the outbox. Return False if the disk cap has no room for them."""
        trace = ids.recipe_trace_id(task.recipe_id)
        # An attempt that gave up must not make a later success look like a repeat.
        span_id = ids.span_id(trace, os.urandom(8).hex()) if result.outcome == "gave_up" else ids.span_id(trace)
        end = clock.now_ns()
        start = end - int(sum(stage.duration_ms for stage in result.stages) * 1e6)
        attributes = {**_replay_span_attributes(task.kernel, result), names.RECIPE_ID: task.recipe_id}
        links = [(task.compile_id, ids.span_id(task.compile_id))]
        error = result.error.message if result.error and result.outcome == "gave_up" else None
        passes = self._pass_spans(task.compile_id, task.window, task.stage_windows, result) if task.window[1] else ()
        spans = [*passes, Span(f"replay {task.kernel}", trace, span_id, None, start, end, attributes, links, error)]
        return self._writer.commit_replay(task.recipe_id, [(task.resource, span) for span in spans], attachments)

    def publish_trial(self, saved: SavedTask, result: TrialResult) -> None:
        """Write a trial's span to the outbox. It belongs to its recipe's trace, and is kept as long as that."""
        task, trace, end = saved.task, ids.recipe_trace_id(saved.task.recipe_id), clock.now_ns()
        attributes: Attributes = {
            common.KIND: common.KIND_TRIAL,
            common.KERNEL_NAME: task.kernel,
            common.COMPILE_ID: task.compile_id,
            common.TRITON_BUILD: saved.recipe.triton_build,
            names.RECIPE_ID: task.recipe_id,
            names.TRIAL_RESULT: msgspec.json.encode(result).decode(),
        }
        span_id, start = ids.span_id(trace, os.urandom(8).hex()), end - int(result.cpu_ms * 1e6)
        span = Span(f"trial {task.kernel}", trace, span_id, ids.span_id(trace), start, end, attributes)
        self._writer.add_span(task.resource, span)
        if result.outcome != "waiting":  # That comes amid a conversion, which commits it with the journal's position.
            self._writer.commit()

    def add_inline(
        self,
        resource: Mapping[str, Value],
        compile: Span,
        stages: Mapping[str, timeline.Window],
        result: ReplayResult,
        attachments: Sequence[Attachment],
    ) -> None:
        """Add the spans and attachments of the passes that a job ran one at a time (PASSES=inline)."""
        for attachment in attachments:
            self._writer.add_attachment(attachment)
        attributes = _replay_span_attributes(str(compile.attributes[common.KERNEL_NAME]), result)
        attributes[common.COMPILE_ID] = compile.trace_id
        span_id = ids.span_id(compile.trace_id, "inline")
        span = Span(
            "inline passes", compile.trace_id, span_id, compile.span_id, compile.end_ns, compile.end_ns, attributes
        )
        self._writer.add_span(resource, span)
        for span in self._pass_spans(compile.trace_id, (compile.start_ns, compile.end_ns), stages, result):
            self._writer.add_span(resource, span)

    def _pass_spans(
        self, compile_id: str, whole: timeline.Window, stages: Mapping[str, timeline.Window], result: ReplayResult
    ) -> Iterator[Span]:
        for each in timeline.place_passes(compile_id, whole, stages, result, self._ir_url):
            window = (each.start_ns, each.end_ns)
            yield Span(each.name, compile_id, each.span_id, each.parent_id, *window, each.attributes, (), each.error)


def _replay_span_attributes(kernel: str, result: ReplayResult) -> Attributes:
    return {
        common.KIND: common.KIND_REPLAY,
        common.KERNEL_NAME: kernel,
        names.REPLAY_OUTCOME: result.outcome,
        names.REPLAY_DIGESTS: [digest for digest in (result.pack, *result.extras.values()) if digest],
        names.REPLAY_RESULT: msgspec.json.encode(result).decode(),
    }
