"""Lays out a compile's passes as spans inside its stages, in the same way for the sidecar and the collector."""

from collections.abc import Mapping

import msgspec

from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import ReplayResult

Window = tuple[int, int]  # start and end, in ns
Attributes = dict[str, str | int | float | bool]


class PlacedSpan(msgspec.Struct, frozen=True, gc=False):
    name: str
    span_id: str
    parent_id: str
    start_ns: int
    end_ns: int
    attributes: Attributes
    error: str | None = None


def place_passes(
    compile_id: str, whole: Window, stages: Mapping[str, Window], result: ReplayResult, ir_url: str | None = None
) -> list[PlacedSpan]:
    """Return a span for each pass of `result`, in order. They are shrunk to fit their stage, but never stretched.

    Passes of stages that the compile did not run, as on a cache hit, go under one `replay` span.
    `ir_url` is the address to which a digest is appended.
    """
    groups: dict[str | None, list[int]] = {}
    for index, step in enumerate(result.passes):
        groups.setdefault(step.stage if step.stage in stages else None, []).append(index)
    spans: list[PlacedSpan] = []
    for stage, indices in groups.items():
        start, end = whole if stage is None else stages[stage]
        parent = ids.span_id(compile_id, "replay") if stage is None else ids.stage_span_id(compile_id, stage)
        lengths = [max(result.passes[index].duration_ms, 0.0) * 1e6 for index in indices]
        scale = min(1.0, max(end - start, 0) / max(sum(lengths), 1.0))
        at = start
        for index, length in zip(indices, lengths, strict=True):
            spans.append(_pass_span(compile_id, parent, result, index, (at, at + int(length * scale)), ir_url))
            at = spans[-1].end_ns
        if stage is None:
            root = ids.span_id(compile_id)
            spans.append(PlacedSpan("replay", parent, root, start, at, {common.KIND: common.KIND_PASS_GROUP}))
        elif scale == 1.0 and at < end:
            rest = ids.span_id(compile_id, "outside", stage)
            attributes: Attributes = {common.KIND: common.KIND_OUTSIDE_PASSES, names.STAGE: stage}
            spans.append(PlacedSpan("outside MLIR passes", rest, parent, at, end, attributes))
    return spans


def pass_attributes(result: ReplayResult, index: int, ir_url: str | None = None) -> Attributes:
    step = result.passes[index]
    attributes: Attributes = {
        common.KIND: common.KIND_PASS,
        names.STAGE: step.stage,
        names.PASS_NAME: step.name,
        names.PASS_INDEX: index,
        names.PASS_CHANGED: step.changed,
        names.PASS_OPTIONS: step.options,
        names.PASS_DURATION_MS: step.duration_ms,
        names.PASS_TIMING: result.timing,
    }
    if step.ir is not None:
        attributes |= {names.IR_DIGEST: step.ir, names.IR_SIZE: step.size}
        if ir_url:
            attributes[names.IR_URL] = ir_url + step.ir
    return attributes


def _pass_span(
    compile_id: str, parent: str, result: ReplayResult, index: int, window: Window, ir_url: str | None
) -> PlacedSpan:
    step, attributes = result.passes[index], pass_attributes(result, index, ir_url)
    error = result.error.message if step.ir is None and result.error else None
    return PlacedSpan(f"pass {step.name}", ids.span_id(compile_id, "pass", index), parent, *window, attributes, error)
