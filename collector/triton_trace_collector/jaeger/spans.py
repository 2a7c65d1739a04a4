"""OTLP spans in Jaeger's model, mapped as the OpenTelemetry specification maps them for formats other than OTLP."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from triton_trace_collector.ingest import wire
from triton_trace_collector.store.attributes import plain
from triton_trace_collector.store.search import SPAN_KINDS, STATUS_CODES
from triton_trace_collector.store.spans import service_of
from triton_trace_proto.names import common

Value = str | bool | int | float | bytes
_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64", bytes: "binary"}
_MAX_EXACT_IN_JAVASCRIPT = 2**53 - 1


class Tag(msgspec.Struct, frozen=True, gc=False):
    """As Jaeger's JSON has it, where an int64 that JavaScript would round is text."""

    key: str
    type: str
    value: Any


class Process(msgspec.Struct, frozen=True, cache_hash=True):
    service: str
    tags: tuple[Tag, ...]


class Reference(msgspec.Struct, gc=False):
    is_parent: bool
    trace_id: bytes
    span_id: bytes


class Log(msgspec.Struct):
    time_ns: int
    fields: list[Tag]


class Span(msgspec.Struct):
    trace_id: bytes
    span_id: bytes
    name: str
    start_ns: int
    duration_ns: int
    process: Process
    tags: list[Tag]
    references: list[Reference] = []  # the parent first
    logs: list[Log] = []


def from_otlp(trace: trace_pb2.TracesData) -> list[Span]:
    """In order of start, and an enclosing span first: Grafana names a trace after the first of its earliest spans."""
    spans: list[Span] = []
    for resource in trace.resource_spans:
        tags = tuple(tag for tag in _tags(resource.resource.attributes) if tag.key != common.SERVICE_NAME)
        process = Process(service_of(resource.resource), tags)
        for scope in resource.scope_spans:
            spans += _spans(scope, process)
    return sorted(spans, key=lambda span: (span.start_ns, -span.duration_ns, _has_parent(span)))


def tag_value(value: AnyValue) -> Value:
    kind = value.WhichOneof("value")
    if kind in ("array_value", "kvlist_value"):
        return msgspec.json.encode(plain(value)).decode()
    scalar: Value = getattr(value, kind) if kind else ""
    # One NaN makes Jaeger fail to encode the whole reply as JSON.
    return str(scalar) if isinstance(scalar, float) and not math.isfinite(scalar) else scalar


def _has_parent(span: Span) -> bool:
    return bool(span.references) and span.references[0].is_parent


def _spans(scope: trace_pb2.ScopeSpans, process: Process) -> Iterator[Span]:
    """A search returns thousands of spans whose attributes mostly repeat, so each is decoded once, from its bytes."""
    of_scope = _present({"otel.scope.name": scope.scope.name, "otel.scope.version": scope.scope.version})
    for span, lean in zip(scope.spans, wire.Spans.FromString(scope.SerializeToString()).spans, strict=True):
        start_ns, parent_id = span.start_time_unix_nano, span.parent_span_id
        duration_ns = max(span.end_time_unix_nano - start_ns, 0)
        tags = [*map(_decoded_tag, lean.attributes[:]), *_KIND_TAGS.get(span.kind, ()), *of_scope]
        made = Span(span.trace_id, span.span_id, span.name, start_ns, duration_ns, process, tags)
        if any(parent_id):
            made.references.append(Reference(True, made.trace_id, parent_id))
        dropped = span.dropped_attributes_count or span.dropped_events_count or span.dropped_links_count
        if lean.status or dropped or span.trace_state or span.links or span.events:
            _add_seldom_set(made, span)
        yield made


def _add_seldom_set(made: Span, span: trace_pb2.Span) -> None:
    made.references += [
        Reference(False, link.trace_id, link.span_id)
        for link in span.links
        if len(link.trace_id) == 16 and len(link.span_id) == 8 and any(link.trace_id)
    ]
    for event in span.events:
        fields = {tag.key: tag for tag in _tags(event.attributes)}
        name = fields.pop("event", _tag("event", event.name))
        made.logs.append(Log(event.time_unix_nano, [name, *(fields[key] for key in sorted(fields))]))
    made.tags += _present(
        {
            "otel.status_code": STATUS_CODES.get(span.status.code),
            "otel.status_description": span.status.message,
            "error": span.status.code == trace_pb2.Status.STATUS_CODE_ERROR,
            "w3c.tracestate": span.trace_state,
            **{f"otel.{count}": getattr(span, count) for count in _DROPPED_COUNTS},
        }
    )


def _tag(key: str, value: Value) -> Tag:
    is_large = isinstance(value, int) and abs(value) > _MAX_EXACT_IN_JAVASCRIPT
    return Tag(key, _TYPES[type(value)], str(value) if is_large else value)


def _tags(attributes: Iterable[KeyValue]) -> Iterator[Tag]:
    return (_tag(attribute.key, tag_value(attribute.value)) for attribute in attributes)


def _present(values: dict[str, Value | None]) -> list[Tag]:
    return [_tag(key, value) for key, value in values.items() if value]


_decoded_tag = wire.Memo[bytes, Tag](lambda raw: next(_tags([KeyValue.FromString(raw)])), len).__getitem__
_KIND_TAGS = {number: [_tag("span.kind", name)] for number, name in SPAN_KINDS.items()}
_DROPPED_COUNTS = ("dropped_attributes_count", "dropped_events_count", "dropped_links_count")
