"""Encodes spans as OTLP."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from triton_trace import __version__
from triton_trace.journal import Span, Value
from triton_trace_proto.names import common

_SCOPE = InstrumentationScope(name=common.SCOPE, version=__version__)
_INT64 = 1 << 63


def to_otlp(span: Span) -> OtlpSpan:
    """Raises for a span that cannot be encoded, so that it does not take its whole message with it."""
    start = min(max(int(span.start_ns), 0), _INT64)
    return OtlpSpan(
        name=_text(span.name),
        trace_id=_id(span.trace_id, 16),
        span_id=_id(span.span_id, 8),
        parent_span_id=_id(span.parent_id, 8) if span.parent_id else b"",
        kind=OtlpSpan.SPAN_KIND_INTERNAL,
        attributes=_attributes(span.attributes),
        links=[OtlpSpan.Link(trace_id=_id(trace_id, 16), span_id=_id(span_id, 8)) for trace_id, span_id in span.links],
        status=Status() if span.error is None else Status(code=Status.STATUS_CODE_ERROR, message=_text(span.error)),
        start_time_unix_nano=start,
        end_time_unix_nano=min(max(int(span.end_ns), start), _INT64),
    )


def encode(groups: Iterable[tuple[Mapping[str, Value], list[OtlpSpan]]]) -> ExportTraceServiceRequest:
    """One request from spans grouped by their resource's attributes."""
    request = ExportTraceServiceRequest()
    for resource, spans in groups:
        group = request.resource_spans.add(resource=Resource(attributes=_attributes(resource)))
        group.scope_spans.add(scope=_SCOPE, spans=spans)
    return request


def span_count(request: ExportTraceServiceRequest) -> int:
    return sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans)


def spans_between(request: ExportTraceServiceRequest, start: int, stop: int | None) -> ExportTraceServiceRequest:
    """A request with a slice of the spans."""
    total = span_count(request)
    low, high, _ = slice(start, stop).indices(total)
    if high - low == total:
        return request
    part, seen = ExportTraceServiceRequest(), 0
    for group in request.resource_spans:
        for scope in group.scope_spans:
            if spans := scope.spans[max(low - seen, 0) : max(high - seen, 0)]:
                part.resource_spans.add(resource=group.resource).scope_spans.add(scope=scope.scope, spans=spans)
            seen += len(scope.spans)
    return part


def _id(text: str, size: int) -> bytes:
    if len(decoded := bytes.fromhex(text)) != size:
        raise ValueError(f"{text!r} is not an id of {size} bytes")
    return decoded


def _attributes(attributes: Mapping[str, Value]) -> list[KeyValue]:
    return [KeyValue(key=_text(key), value=_value(value)) for key, value in attributes.items() if value is not None]


def _value(value: object) -> AnyValue:
    if isinstance(value, (list, tuple)):
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    if isinstance(value, int) and -_INT64 <= value < _INT64:
        return AnyValue(int_value=value)
    return AnyValue(string_value=_text(str(value)))


def _text(text: str) -> str:
    """Protobuf refuses lone surrogates, which the sidecar's own messages may have from a path."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
