"""Makes the spans, attachments and replay task of one compile."""

from dataclasses import dataclass
from typing import Any

import msgspec

from triton_trace.base.guard import guarded
from triton_trace.journal import Attributes, Span
from triton_trace.journal.records import Process
from triton_trace.replay import inline, recipes
from triton_trace.replay.task import AUTOTUNE_LOSER, FAILURE, OTHER, Origin, Task
from triton_trace.sidecar.convert.compile_state import CompileState
from triton_trace.sidecar.convert.delta_bases import base_of
from triton_trace.sidecar.convert.replay_output import ReplayOutput
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace_proto import backends, ids
from triton_trace_proto.ir import portable
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import Recipe


@dataclass(frozen=True)
class ReplayRequest:
    """What the replay queue needs to replay one compile."""

    task: Task
    recipe: Recipe
    source: bytes
    cubin: bytes


class CompileSpanWriter:
    def __init__(self, outbox: OutboxWriter, ir_url: str | None) -> None:
        self._outbox = outbox
        self._ir_url = ir_url

    def add_progress(self, process: Process, state: CompileState, heartbeat: int, key: bytes | None) -> None:
        """Writes a span that shows how far an unfinished compile has come."""
        for text in state.functions:
            self._outbox.add_content(text)
        attributes = {**_compile_attributes(state), common.KIND: common.KIND_PROGRESS, names.STAGE: state.stage}
        if state.stage is not None:
            attributes[names.CACHE] = "miss"
        span_id = ids.span_id(state.id, "progress", state.stage, heartbeat)
        name = f"compiling {state.attributes[common.KERNEL_NAME]}"
        span = Span(name, state.id, span_id, ids.span_id(state.id), state.start_ns, state.last_ns, attributes)
        self._outbox.add_span(process.resource, span, key)

    def add_ended(self, process: Process, state: CompileState, key: bytes | None) -> ReplayRequest | None:
        """Writes the spans and attachments of an ended compile. Returns its replay request, if it can be replayed."""
        paths = _path_table(state)
        request = self._replay_request(process, state, paths)
        for text in state.functions:
            self._outbox.add_content(text)
        digests = {
            stage: self._outbox.add_content(content, base_of(stage, content, paths))
            for stage, content in state.outputs.items()
        }
        attributes: Attributes = {
            **_compile_attributes(state),
            common.KIND: common.KIND_COMPILE,
            names.IR_STAGES: list(digests),
            names.IR_DIGESTS: list(digests.values()),
            names.IR_SIZES: [len(content) for content in state.outputs.values()],
            names.PATHS: paths,
            **_fingerprints(state.outputs),
        }
        links = list(state.links)
        if request is not None:
            attributes[names.RECIPE_ID] = request.task.recipe_id
            attributes[names.RECIPE_SOURCE_DIGEST] = request.recipe.source
            recipe_trace = ids.recipe_trace_id(request.task.recipe_id)
            links.append((recipe_trace, ids.span_id(recipe_trace)))
        error = None if attributes[names.STATUS] == "ok" else str(attributes.get(names.ERROR_MESSAGE, "failed"))
        name = f"compile {attributes[common.KERNEL_NAME]}"
        root = Span(
            name, state.id, ids.span_id(state.id), None, state.start_ns, state.last_ns, attributes, links, error
        )
        self._add_stage_spans(process, state, root, digests)
        if state.passes:
            self._add_inline_passes(process, state, root, paths)
        self._outbox.add_span(process.resource, root, key)
        return request

    def _add_stage_spans(self, process: Process, state: CompileState, root: Span, digests: dict[str, str]) -> None:
        for stage, (start, end) in state.stage_windows(root.end_ns).items():
            attributes: Attributes = {common.KIND: common.KIND_STAGE, common.COMPILE_ID: state.id, names.STAGE: stage}
            if stage in digests:
                content = state.outputs[stage]
                attributes |= {names.IR_DIGEST: digests[stage], names.IR_SIZE: len(content)}
                attributes[names.IR_URL] = self._ir_url and self._ir_url + digests[stage]
                if (limit := process.settings.inline_ir) and stage not in backends.BINARY_STAGES:
                    attributes[names.IR_TEXT] = content[:limit].decode(errors="ignore")
            error = root.error if stage == state.stage and stage not in digests else None
            span_id = ids.stage_span_id(state.id, stage)
            span = Span(f"stage {stage}", state.id, span_id, root.span_id, start, end, attributes, (), error)
            self._outbox.add_span(process.resource, span)

    @guarded
    def _add_inline_passes(self, process: Process, state: CompileState, root: Span, paths: list[str]) -> None:
        result, attachments = inline.inline_result(state.id, paths, state.passes)
        stages = state.stage_windows(root.end_ns)
        ReplayOutput(self._outbox, self._ir_url).add_inline(process.resource, root, stages, result, attachments)

    @guarded
    def _replay_request(self, process: Process, state: CompileState, paths: list[str]) -> ReplayRequest | None:
        inputs = state.recipe
        if inputs is None or state.attributes.get(names.PASSES_MODE) == "off":
            return None
        # What the passes made before a stage that the user replaced did not lead to this compile's code.
        overridden: Any = state.attributes.get(names.OVERRIDDEN) or ()
        source_stage = [inputs.source_stage, *(stage for stage in overridden if stage in backends.MLIR_STAGES)][-1]
        if source_stage not in state.outputs or source_stage not in backends.MLIR_STAGES:
            return None  # as for a PTX file: it has no passes
        source = portable.portable(source_stage, state.outputs[source_stage], paths)
        recipe, origin = recipes.make_recipe(
            source=source,
            paths=paths,
            cwd=inputs.cwd,
            source_stage=source_stage,
            language=inputs.language,
            target=inputs.target,
            options=inputs.options,
            env=inputs.env,
            triton_version=str(process.resource[common.TRITON_VERSION]),
            triton_build=str(process.resource[common.TRITON_BUILD]),
            origin=msgspec.convert({**vars(process.origin), "tools": inputs.tools}, Origin),
        )
        self._outbox.add_content(source)
        # Inline passes have their spans already; replay then adds only what the assembler and the compiler print.
        window = (0, 0) if state.passes else (state.start_ns, state.last_ns)
        task = Task(
            recipe_id=self._outbox.add_content(recipe.encode()),
            compile_id=state.id,
            kernel=str(state.attributes[common.KERNEL_NAME]),
            paths=paths,
            urgency=_urgency(state.attributes),
            window=window,
            stage_windows=state.stage_windows(state.last_ns),
            resource={name: value for name, value in process.resource.items() if value is not None},
            origin=origin,
            job=origin.owner,
        )
        return ReplayRequest(task, recipe, source, state.outputs.get("cubin", b""))


def _compile_attributes(state: CompileState) -> Attributes:
    return {**state.attributes, common.COMPILE_ID: state.id}


def _path_table(state: CompileState) -> list[str]:
    """Returns the source paths in a compile's IR. Only the first stage and overridden stages can add any."""
    overridden: Any = state.attributes.get(names.OVERRIDDEN) or ()
    stages = [stage for stage in (*list(state.outputs)[:1], *overridden) if stage in backends.MLIR_STAGES]
    return list(dict.fromkeys(path for stage in stages for path in portable.path_table(state.outputs.get(stage, b""))))


def _fingerprints(outputs: dict[str, bytes]) -> Attributes:
    for stage in backends.ASSEMBLY_STAGES:
        if stage in outputs:
            return {
                names.CODE_FINGERPRINT: portable.fingerprint(stage, outputs[stage]),
                names.INSTRUCTIONS_FINGERPRINT: portable.instructions_fingerprint(stage, outputs[stage]),
            }
    return {}


def _urgency(attributes: Attributes) -> int:
    """Returns the compile's priority in the replay queue."""
    is_candidate = attributes.get(names.AUTOTUNE_ID) is not None
    if attributes[names.STATUS] == "crashed" or (attributes[names.STATUS] == "failed" and not is_candidate):
        return FAILURE
    is_candidate |= attributes.get(names.FRONTEND) == "inductor"  # It compiles all configs before it tunes them.
    return AUTOTUNE_LOSER if is_candidate else OTHER  # until the job says that it uses this one
