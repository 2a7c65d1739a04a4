"""The spans from which another store can fold the same compile."""

import math
from collections.abc import Iterator, MutableSequence
from typing import Any

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.otlp_limits import spans_of
from triton_trace_collector.reader import Reader
from triton_trace_proto import histogram, ids
from triton_trace_proto.names import common, launches
from triton_trace_proto.names import compiles as names

# The collector draws these anew from the replay's result.
_DRAWN = (common.KIND_PASS, common.KIND_PASS_GROUP, common.KIND_OUTSIDE_PASSES)
# An address of the sender's collector, and a copy of an attachment.
_NOT_SENT = (names.IR_URL, names.IR_TEXT)


def spans_for(reader: Reader, detail: CompileDetail) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest()
    for trace_id in filter(None, (detail.id, detail.recipe and ids.recipe_trace_id(detail.recipe), detail.autotune)):
        request.resource_spans.extend(reader.trace(trace_id).resource_spans)
    scopes = [scope for resource in request.resource_spans for scope in resource.scope_spans]
    for scope in scopes:
        remove(scope.spans, [_kind(span) in _DRAWN for span in scope.spans])
    for span in spans_of(request.resource_spans):
        remove(span.attributes, [attribute.key in _NOT_SENT for attribute in span.attributes])
    present = {span.span_id for span in spans_of(request.resource_spans)}
    for scope in scopes[:1]:
        scope.spans.extend(span for span in _restated(detail) if span.span_id not in present)
    return request


def remove(items: MutableSequence[Any], unwanted: list[bool]) -> None:
    for index in reversed(range(len(items))):
        if unwanted[index]:
            del items[index]


def _kind(span: Span) -> str | None:
    return next((attribute.value.string_value for attribute in span.attributes if attribute.key == common.KIND), None)


def _restated(detail: CompileDetail) -> Iterator[Span]:
    """What the store learned from traces that are mostly about other compiles, said again for this one alone."""
    if detail.launches is not None and detail.frontend != "interpreter":
        totals: dict[str, Any] = {
            launches.TOTAL: detail.launches,
            launches.BENCHMARK_TOTAL: detail.benchmark_launches,
            launches.FINAL: bool(detail.launches_complete),
        }
        if times := detail.launch_times:
            middles = ((math.sqrt(each.low_us * each.high_us) * 1000, each.count) for each in times.histogram)
            pairs = [number for middle, count in middles if count for number in (histogram.bucket(middle), count)]
            totals[launches.HISTOGRAM_PREFIX + times.reading] = pairs
        yield _child(detail, common.KIND_LAUNCH_SUMMARY, totals)
    if detail.hash and detail.torch and detail.torch.model_lines:
        lines = msgspec.json.encode(detail.torch.model_lines).decode()
        yield _child(detail, common.KIND_ORIGIN, {names.HASH: detail.hash, names.MODEL_LINES: lines})


def _child(detail: CompileDetail, kind: str, attributes: dict[str, Any]) -> Span:
    end_ns = int(detail.start_us * 1000 + detail.duration_ms * 1e6)
    everything = {common.KIND: kind, common.COMPILE_ID: detail.id, common.KERNEL_NAME: detail.kernel, **attributes}
    return Span(
        name=kind.replace("_", " "),
        trace_id=bytes.fromhex(detail.id),
        span_id=bytes.fromhex(ids.span_id(detail.id, "bundle", kind)),
        parent_span_id=bytes.fromhex(ids.span_id(detail.id)),
        start_time_unix_nano=end_ns,
        end_time_unix_nano=end_ns,
        attributes=[KeyValue(key=key, value=_value(value)) for key, value in everything.items()],
    )


def _value(value: str | int | list[int]) -> AnyValue:
    if isinstance(value, list):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    return AnyValue(int_value=value) if isinstance(value, int) else AnyValue(string_value=value)
