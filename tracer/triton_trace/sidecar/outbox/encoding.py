"""Encodes spans as OTLP."""

from collections.abc import Iterable, Mapping

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from triton_trace.base import VERSION
from triton_trace.journal import Span, Value
from triton_trace_proto.names import common

_SCOPE = InstrumentationScope(name=common.SCOPE, version=VERSION)
_INT64 = 1 << 63


def to_otlp(span: Span) -> OtlpSpan:
    """Convert a span to OTLP's protobuf. Raises ValueError if one of its ids is malformed."""
    start = min(max(int(span.start_ns), 0), _INT64)
    return OtlpSpan(
        name=_valid_utf8(span.name),
        trace_id=_id_bytes(span.trace_id, 16),
        span_id=_id_bytes(span.span_id, 8),
        parent_span_id=_id_bytes(span.parent_id, 8) if span.parent_id else b"",
        kind=OtlpSpan.SPAN_KIND_INTERNAL,
        attributes=_attributes(span.attributes),
        links=[
            OtlpSpan.Link(trace_id=_id_bytes(trace_id, 16), span_id=_id_bytes(span_id, 8))
            for trace_id, span_id in span.links
        ],
        status=Status()
        if span.error is None
        else Status(code=Status.STATUS_CODE_ERROR, message=_valid_utf8(span.error)),
        start_time_unix_nano=start,
        end_time_unix_nano=min(max(int(span.end_ns), start), _INT64),
    )


def encode(spans: Iterable[tuple[Mapping[str, Value], Span | OtlpSpan]]) -> ExportTraceServiceRequest:
    """Build one OTLP request from pairs of a resource and a span."""
    request, scopes = ExportTraceServiceRequest(), {}
    for resource, span in list(spans):  # The list keeps each resource alive, and so its id unique.
        if id(resource) not in scopes:
            group = request.resource_spans.add(resource=Resource(attributes=_attributes(resource)))
            scopes[id(resource)] = group.scope_spans.add(scope=_SCOPE)
        scopes[id(resource)].spans.append(span if isinstance(span, OtlpSpan) else to_otlp(span))
    return request


def span_count(request: ExportTraceServiceRequest) -> int:
    return sum(len(scope.spans) for group in request.resource_spans for scope in group.scope_spans)


def spans_between(request: ExportTraceServiceRequest, start: int, stop: int) -> ExportTraceServiceRequest:
    """Return a request with only the spans from index `start` up to `stop`."""
    if start == 0 and stop >= span_count(request):
        return request
    part, seen = ExportTraceServiceRequest(), 0
    for group in request.resource_spans:
        for scope in group.scope_spans:
            if spans := scope.spans[max(start - seen, 0) : max(stop - seen, 0)]:
                part.resource_spans.add(resource=group.resource).scope_spans.add(scope=scope.scope, spans=spans)
            seen += len(scope.spans)
    return part


def _id_bytes(text: str, size: int) -> bytes:
    if len(decoded := bytes.fromhex(text)) != size:
        raise ValueError(f"{text!r} is not an id of {size} bytes")
    return decoded


def _attributes(attributes: Mapping[str, Value]) -> list[KeyValue]:
    return [
        KeyValue(key=_valid_utf8(key), value=_any_value(value))
        for key, value in attributes.items()
        if value is not None
    ]


def _any_value(value: object) -> AnyValue:
    if isinstance(value, (list, tuple)):
        return AnyValue(array_value=ArrayValue(values=map(_any_value, value)))
    if isinstance(value, bool):
        return AnyValue(bool_value=value)
    if isinstance(value, float):
        return AnyValue(double_value=value)
    if isinstance(value, int) and -_INT64 <= value < _INT64:
        return AnyValue(int_value=value)
    return AnyValue(string_value=_valid_utf8(str(value)))


def _valid_utf8(text: str) -> str:
    """Escape lone surrogates, which a path may bring into a message, and which protobuf refuses."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
