"""Makes the spans, attachments and replay task of one compile."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import msgspec

from triton_trace.base.guard import guarded
from triton_trace.journal import Attributes, Span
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
class Process:
    """A journal's `process` record."""

    resource: Attributes = field(default_factory=lambda: {common.SERVICE_NAME: common.DEFAULT_SERVICE})
    settings: dict[str, int] = field(default_factory=dict)
    origin: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class ReplayOrder:
    task: Task
    recipe: Recipe
    source: bytes
    cubin: bytes


class CompileSpans:
    def __init__(self, outlet: OutboxWriter, ir_url: str | None) -> None:
        self._outlet = outlet
        self._ir_url = ir_url

    def add_progress(self, process: Process, state: CompileState, heartbeat: int) -> None:
        for text in state.functions:
            self._outlet.add_content(text)
        attributes = {**_identity(state), common.KIND: common.KIND_PROGRESS, names.STAGE: state.stage}
        if state.stage is not None:
            attributes[names.CACHE] = "miss"
        span_id = ids.span_id(state.id, "progress", state.stage, heartbeat)
        name = f"compiling {state.attributes[common.KERNEL_NAME]}"
        span = Span(name, state.id, span_id, ids.span_id(state.id), state.start_ns, state.last_ns, attributes)
        self._outlet.add_span(process.resource, span)

    def add_ended(self, process: Process, state: CompileState) -> ReplayOrder | None:
        """For a compile that has its status. Returns what replay needs, if there is anything to replay."""
        paths = _path_table(state)
        order = self._order(process, state, paths)
        for text in state.functions:
            self._outlet.add_content(text)
        digests = {
            stage: self._outlet.add_content(content, base_of(stage, content, paths))
            for stage, content in state.outputs.items()
        }
        attributes: Attributes = {
            **_identity(state),
            common.KIND: common.KIND_COMPILE,
            names.IR_STAGES: list(digests),
            names.IR_DIGESTS: list(digests.values()),
            names.IR_SIZES: [len(content) for content in state.outputs.values()],
            names.PATHS: paths,
            **_fingerprints(state.outputs),
        }
        links = list(state.links)
        if order is not None:
            attributes[names.RECIPE_ID] = order.task.recipe_id
            attributes[names.RECIPE_SOURCE_DIGEST] = order.recipe.source
            recipe_trace = ids.recipe_trace_id(order.task.recipe_id)
            links.append((recipe_trace, ids.span_id(recipe_trace)))
        error = None if attributes[names.STATUS] == "ok" else str(attributes.get(names.ERROR_MESSAGE, "failed"))
        name = f"compile {attributes[common.KERNEL_NAME]}"
        root = Span(
            name, state.id, ids.span_id(state.id), None, state.start_ns, state.last_ns, attributes, links, error
        )
        self._add_stages(process, state, root, digests)
        if state.passes:
            self._add_inline(process, state, root, paths)
        self._outlet.add_span(process.resource, root)
        return order

    def _add_stages(self, process: Process, state: CompileState, root: Span, digests: dict[str, str]) -> None:
        for stage, (start, end) in state.stage_windows(root.end_ns).items():
            attributes: Attributes = {common.KIND: common.KIND_STAGE, common.COMPILE_ID: state.id, names.STAGE: stage}
            if stage in digests:
                content = state.outputs[stage]
                attributes |= {names.IR_DIGEST: digests[stage], names.IR_SIZE: len(content)}
                attributes[names.IR_URL] = self._ir_url and self._ir_url + digests[stage]
                if (limit := process.settings.get("inline_ir")) and stage not in backends.BINARY_STAGES:
                    attributes[names.IR_TEXT] = content[:limit].decode(errors="ignore")
            error = root.error if stage == state.stage and stage not in digests else None
            span_id = ids.stage_span_id(state.id, stage)
            span = Span(f"stage {stage}", state.id, span_id, root.span_id, start, end, attributes, (), error)
            self._outlet.add_span(process.resource, span)

    @guarded
    def _add_inline(self, process: Process, state: CompileState, root: Span, paths: list[str]) -> None:
        result, attachments = inline.inline_result(state.id, paths, state.passes)
        output = ReplayOutput(self._outlet, self._ir_url)
        output.add_inline(process.resource, root, result, attachments)
        whole = (root.start_ns, root.end_ns)
        output.add_passes(process.resource, state.id, whole, state.stage_windows(root.end_ns), result)

    @guarded
    def _order(self, process: Process, state: CompileState, paths: list[str]) -> ReplayOrder | None:
        facts: Any = state.recipe
        if facts is None or state.attributes.get(names.PASSES_MODE) == "off":
            return None
        # What the passes made before a stage that the user replaced did not lead to this compile's code.
        overridden: Any = state.attributes.get(names.OVERRIDDEN) or ()
        source_stage = [facts["source_stage"], *(stage for stage in overridden if stage in backends.MLIR_STAGES)][-1]
        if source_stage not in state.outputs or source_stage not in backends.MLIR_STAGES:
            return None  # as for a PTX file: it has no passes
        source = portable.portable(source_stage, state.outputs[source_stage], paths)
        recipe, origin = recipes.make_recipe(
            source=source,
            paths=paths,
            cwd=facts.get("cwd", ""),
            source_stage=source_stage,
            language=facts["language"],
            target=facts["target"],
            options=facts["options"],
            env=facts["env"],
            triton_version=str(process.resource[common.TRITON_VERSION]),
            triton_build=str(process.resource[common.TRITON_BUILD]),
            origin=msgspec.convert({**process.origin, "tools": facts["tools"]}, Origin),
        )
        self._outlet.add_content(source)
        # Inline passes have drawn their own spans; replay then adds only what the assembler and the compiler print.
        window = (0, 0) if state.passes else (state.start_ns, state.last_ns)
        task = Task(
            recipe_id=self._outlet.add_content(recipe.encode()),
            compile_id=state.id,
            kernel=str(state.attributes[common.KERNEL_NAME]),
            paths=paths,
            urgency=_urgency(state.attributes),
            window=window,
            stage_windows=state.stage_windows(state.last_ns),
            resource={name: value for name, value in process.resource.items() if value is not None},
            origin=origin,
        )
        return ReplayOrder(task, recipe, source, state.outputs.get("cubin", b""))


def _identity(state: CompileState) -> Attributes:
    return {**state.attributes, common.COMPILE_ID: state.id}


def _path_table(state: CompileState) -> list[str]:
    """Later stages only lose locations, unless the user replaced one."""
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
    is_candidate = attributes.get(names.AUTOTUNE_ID) is not None
    if attributes[names.STATUS] == "crashed" or (attributes[names.STATUS] == "failed" and not is_candidate):
        return FAILURE
    return AUTOTUNE_LOSER if is_candidate else OTHER  # until the job says that it uses this one
