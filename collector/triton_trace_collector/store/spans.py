"""A stored trace, put together from its chunks."""

import re
from collections.abc import Collection, Iterator
from typing import TypeGuard

from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span, TracesData

from triton_trace_collector.store.interfaces import Index
from triton_trace_proto.names import common

_is_hex = re.compile("[0-9a-f]+").fullmatch


def is_id(text: str | None, digits: int) -> TypeGuard[str]:
    return text is not None and len(text) == digits and _is_hex(text) is not None


def duration_ms(span: Span) -> float:
    """Never negative, even if the sender's clock stepped back."""
    return max(span.end_time_unix_nano - span.start_time_unix_nano, 0) / 1e6


def kind_of(span: Span) -> str:
    for pair in span.attributes:
        if pair.key == common.KIND:
            return pair.value.string_value
    return ""


def service_of(resource: Resource) -> str:
    named = (pair.value.string_value for pair in resource.attributes if pair.key == common.SERVICE_NAME)
    return next(named, "") or "unknown_service"


def each_span(trace: TracesData) -> Iterator[tuple[Resource, ScopeSpans, Span]]:
    for group in trace.resource_spans:
        for scope in group.scope_spans:
            for span in scope.spans:
                yield group.resource, scope, span


def load_traces(index: Index, trace_ids: Collection[str]) -> dict[str, TracesData]:
    """Each span once, and in an order that does not depend on how the spans arrived."""
    chunks: dict[str, list[tuple[bytes, bytes]]] = {}
    for trace_id, envelope, data in index.chunks(trace_ids):
        chunks.setdefault(trace_id, []).append((envelope, data))
    return {trace_id: _assemble(parts) for trace_id, parts in chunks.items()}


def _assemble(chunks: list[tuple[bytes, bytes]]) -> TracesData:
    kept: dict[bytes, tuple[bytes, Span]] = {}
    for envelope, data in chunks:
        for span in ScopeSpans.FromString(data).spans:
            rival = kept.get(span.span_id)
            if rival is None or _precedence(envelope, span) > _precedence(*rival):
                kept[span.span_id] = envelope, span
    trace = TracesData()
    groups: dict[bytes, ResourceSpans] = {}
    for envelope, span in sorted(kept.values(), key=lambda entry: _place(entry[1])):
        if envelope not in groups:
            groups[envelope] = trace.resource_spans.add()
            groups[envelope].MergeFromString(envelope)
        groups[envelope].scope_spans[0].spans.append(span)
    return trace


def _precedence(envelope: bytes, span: Span) -> tuple[int, bytes, bytes]:
    return span.end_time_unix_nano, span.SerializeToString(), envelope


def _place(span: Span) -> tuple[bool, int, int, bytes]:
    return bool(span.parent_span_id), span.start_time_unix_nano, span.end_time_unix_nano, span.span_id
