"""Builds spans with the OpenTelemetry SDK and encodes them as OTLP."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import Link, SpanContext, Status, StatusCode, TraceFlags

from triton_trace import __version__
from triton_trace.journal import Span, Value
from triton_trace_proto.names import common

_SCOPE = InstrumentationScope(common.SCOPE, __version__)
_SAMPLED = TraceFlags(TraceFlags.SAMPLED)
_INT64 = 1 << 63


def to_sdk(span: Span) -> ReadableSpan:
    """Raises for a span that could not be encoded, so that it does not take its whole message with it."""
    start = min(max(int(span.start_ns), 0), _INT64)
    return ReadableSpan(
        name=_text(span.name),
        context=_context(span.trace_id, span.span_id),
        parent=_context(span.trace_id, span.parent_id) if span.parent_id else None,
        resource=Resource.get_empty(),  # set once per message: the encoder would hash it anew for each span
        attributes=_attributes(span.attributes),
        links=[Link(_context(trace_id, span_id)) for trace_id, span_id in span.links],
        status=Status(StatusCode.UNSET) if span.error is None else Status(StatusCode.ERROR, _text(span.error)),
        start_time=start,
        end_time=min(max(int(span.end_ns), start), _INT64),
        instrumentation_scope=_SCOPE,
    )


def encode(groups: Iterable[tuple[Mapping[str, Value], list[ReadableSpan]]]) -> ExportTraceServiceRequest:
    """One request from spans grouped by their resource's attributes."""
    request = ExportTraceServiceRequest()
    for resource, spans in groups:
        carrier = ReadableSpan("", _context("1" * 32, "1" * 16), resource=Resource(_attributes(resource)))
        encoded = encode_spans(spans).resource_spans[0]
        encoded.resource.CopyFrom(encode_spans([carrier]).resource_spans[0].resource)
        request.resource_spans.append(encoded)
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


def _context(trace_id: str, span_id: str) -> SpanContext:
    if (len(trace_id), len(span_id)) != (32, 16):
        raise ValueError(f"{trace_id!r} and {span_id!r} are not the ids of a span")
    return SpanContext(int(trace_id, 16), int(span_id, 16), is_remote=False, trace_flags=_SAMPLED)


def _attributes(attributes: Mapping[str, Value]) -> dict[str, Any]:
    return {_text(key): _value(value) for key, value in attributes.items() if value is not None}


def _value(value: object) -> object:
    if isinstance(value, (list, tuple)):
        return [_value(each) for each in value]
    if isinstance(value, float) or (isinstance(value, int) and -_INT64 <= value < _INT64):
        return value
    return _text(str(value))


def _text(text: str) -> str:
    """Protobuf refuses lone surrogates, which the sidecar's own messages may have from a path."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
