"""Makes OTLP spans fit another system's limits on values, spans and messages. Whatever is cut says so."""

from collections.abc import Iterable, Iterator
from typing import Any

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from triton_trace_collector.base.attributes import tag_value

_FRAMING_BYTES = 8  # a field's tag and length


def spans_of(resources: Iterable[ResourceSpans]) -> Iterator[Span]:
    return (span for resource in resources for scope in resource.scope_spans for span in scope.spans)


def shrink(resources: Iterable[ResourceSpans], *, value_bytes: int, span_bytes: int) -> None:
    """Truncate long values in place. A span or resource that is still too large loses its largest attributes."""
    for resource in resources:
        holders: list[Resource | InstrumentationScope] = [resource.resource, *(s.scope for s in resource.scope_spans)]
        for holder in holders:
            _cut_values(holder.attributes, value_bytes)
            holder.dropped_attributes_count += _drop_largest(holder.attributes, holder.ByteSize() - span_bytes // 2)
        for span in spans_of([resource]):
            if span.ByteSize() > value_bytes:
                _shrink_span(span, value_bytes, span_bytes)


def split(resources: Iterable[ResourceSpans], limit_bytes: int) -> Iterator[list[ResourceSpans]]:
    """Split spans into non-empty groups of at most `limit_bytes`. A span that is larger gets a group of its own."""
    part: list[ResourceSpans] = []
    size = 0
    for resource in resources:
        for scope in resource.scope_spans:
            envelope = ResourceSpans(resource=resource.resource, schema_url=resource.schema_url)
            envelope.scope_spans.append(ScopeSpans(scope=scope.scope, schema_url=scope.schema_url))
            envelope_bytes, opened = envelope.ByteSize() + 2 * _FRAMING_BYTES, False
            for span in scope.spans:
                span_bytes = span.ByteSize() + _FRAMING_BYTES
                if part and size + span_bytes + (0 if opened else envelope_bytes) > limit_bytes:
                    yield part
                    part, size, opened = [], 0, False
                if not opened:
                    part.append(ResourceSpans())
                    part[-1].CopyFrom(envelope)
                    size, opened = size + envelope_bytes, True
                part[-1].scope_spans[0].spans.append(span)
                size += span_bytes
    if part:
        yield part


def _shrink_span(span: Span, value_bytes: int, span_bytes: int) -> None:
    span.name = _cut(span.name, value_bytes)
    span.trace_state = _cut(span.trace_state, value_bytes)
    if span.status.message:
        span.status.message = _cut(span.status.message, value_bytes)
    for attributes in (span.attributes, *(e.attributes for e in span.events), *(k.attributes for k in span.links)):
        _cut_values(attributes, value_bytes)
    if span.ByteSize() > span_bytes:
        span.dropped_events_count += _drop_largest(span.events, span.ByteSize() - span_bytes)
        span.dropped_attributes_count += _drop_largest(span.attributes, span.ByteSize() - span_bytes)
        span.dropped_links_count += _drop_largest(span.links, span.ByteSize() - span_bytes)


def _cut_values(attributes: Iterable[KeyValue], limit: int) -> None:
    for attribute in attributes:
        if attribute.ByteSize() > limit:
            attribute.key = _cut(attribute.key, limit)
            _cut_value(attribute.value, limit)


def _cut_value(value: AnyValue, limit: int) -> None:
    whole = tag_value(value)
    if isinstance(whole, bytes) and len(whole) > limit:
        value.string_value = f"[{len(whole):,} bytes left out]"
    elif isinstance(whole, str) and (short := _cut(whole, limit)) != whole:
        value.string_value = short


def _cut(text: str, limit: int) -> str:
    encoded = text.encode()
    if len(encoded) <= limit:
        return text
    note = f"… [cut from {len(encoded):,} bytes]"
    return encoded[: limit - len(note.encode())].decode(errors="ignore") + note


def _drop_largest(items: RepeatedCompositeFieldContainer[Any], excess: int) -> int:
    """Delete the largest items until `excess` bytes are gone, and return how many were deleted."""
    if excess <= 0:
        return 0
    dropped = []
    for size, index in sorted(((item.ByteSize(), index) for index, item in enumerate(items)), reverse=True):
        dropped.append(index)
        excess -= size
        if excess <= 0:
            break
    for index in sorted(dropped, reverse=True):
        del items[index]
    return len(dropped)
