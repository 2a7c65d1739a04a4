"""Prepare a stored trace for Jaeger and Grafana, by adding a span for each pass and links to the IR."""

import functools
import itertools

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.store.otlp import wire
from triton_trace_collector.store.otlp.spans import each_span
from triton_trace_collector.store.reading.details import CompileTrace
from triton_trace_proto import ids, timeline
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recipe import ReplayResult

_PASS_KINDS = (common.KIND_PASS, common.KIND_PASS_GROUP, common.KIND_OUTSIDE_PASSES)
_INTERNAL = Span.SPAN_KIND_INTERNAL
_VALUE_FIELDS = {str: "string_value", bool: "bool_value", int: "int_value", float: "double_value"}
PASSES_STATE = "triton.passes.state"


def draw(trace: TracesData, row: Compile | None, result: ReplayResult | None, base_url: str) -> TracesData:
    """Add pass spans and IR links in place, hide progress spans, and correct spans that end before they start."""
    ir_url, parts = f"{base_url}/ir/", CompileTrace(trace if row else TracesData())
    root = parts.root
    kinds = (common.KIND_PROGRESS, *((common.KIND_REPLAY, *_PASS_KINDS) if result else ()))
    hidden = {span.span_id for kind in kinds for span in parts.of(kind)} - {root.span_id}
    has_ir = row is not None or names.IR_DIGEST.encode() in trace.SerializeToString()
    for _, _, span in each_span(trace):
        if span.end_time_unix_nano < span.start_time_unix_nano:
            span.end_time_unix_nano = span.start_time_unix_nano
        if has_ir and span.span_id not in hidden:
            _add_ir_url(span, ir_url)
    if row is None or not root.span_id:
        return trace
    home = next(scope for _, scope, span in each_span(trace) if span.span_id == root.span_id)
    if parts.is_open:
        _stand_in_for_compile(root, row)
    if row.frontend != "interpreter":
        _set_attribute(root, PASSES_STATE, row.passes_state)
    if row.stage == "load":
        _set_attribute(root, names.STATUS, row.status)
    drawn = _passes(row, parts, result, ir_url) if result else b""
    for group in reversed(range(len(trace.resource_spans))) if hidden else ():
        spans = trace.resource_spans[group].scope_spans[0].spans
        for place in reversed(range(len(spans))):
            if spans[place].span_id in hidden:
                del spans[place]
        if not spans:
            del trace.resource_spans[group]
    home.MergeFromString(drawn)
    return trace


def _add_ir_url(span: Span, ir_url: str) -> None:
    for pair in span.attributes:
        if pair.key == names.IR_DIGEST and pair.value.string_value:
            _set_attribute(span, names.IR_URL, ir_url + pair.value.string_value)
            return


def _stand_in_for_compile(progress: Span, row: Compile) -> None:
    """Turn the latest progress span of an unfinished compile into its root span."""
    progress.name = f"compile {row.kernel}"
    progress.span_id = progress.parent_span_id or progress.span_id
    progress.parent_span_id = b""
    _set_attribute(progress, common.KIND, common.KIND_COMPILE)
    _set_attribute(progress, names.STATUS, row.status)


def _passes(row: Compile, parts: CompileTrace, result: ReplayResult, ir_url: str) -> bytes:
    """Return an encoded ScopeSpans with a span for each pass."""
    stages = {
        name: span for span in parts.of(common.KIND_STAGE) if (name := Attributes.of(span.attributes).text(names.STAGE))
    }
    windows = {name: _window(span) for name, span in stages.items()}
    # A sender may have given its spans other ids than those that the timeline derives.
    parents = {ids.stage_span_id(row.id, name): span.span_id for name, span in stages.items()}
    parents[ids.span_id(row.id)] = parts.root.span_id
    drawn = wire.Spans()
    trace_id, add = parts.root.trace_id, drawn.spans.add
    for placed in timeline.place_passes(row.id, _window(parts.root), windows, result, ir_url):
        span = add()
        span.trace_id, span.span_id = trace_id, bytes.fromhex(placed.span_id)
        span.parent_span_id = parents.get(placed.parent_id) or bytes.fromhex(placed.parent_id)
        span.name, span.kind = placed.name, _INTERNAL
        span.start_time_unix_nano, span.end_time_unix_nano = placed.start_ns, placed.end_ns
        span.attributes.extend(itertools.starmap(_encoded_attribute, placed.attributes.items()))
        if placed.error is not None:
            span.status = Status(code=Status.STATUS_CODE_ERROR, message=placed.error).SerializeToString()
    return bytes(drawn.SerializeToString())


def _window(span: Span) -> timeline.Window:
    return span.start_time_unix_nano, span.end_time_unix_nano


@functools.lru_cache(1 << 14, typed=True)
def _encoded_attribute(key: str, value: str | int | float | bool) -> bytes:
    """Encode one attribute. It is cached, since one search makes some 20,000, most of them repeats."""
    pair = KeyValue(key=key)
    setattr(pair.value, _VALUE_FIELDS[type(value)], value)
    return pair.SerializeToString()


def _set_attribute(span: Span, key: str, text: str) -> None:
    pair = next((pair for pair in span.attributes if pair.key == key), None) or span.attributes.add(key=key)
    pair.value.string_value = text
