"""OTLP spans in Jaeger's model, mapped as the OpenTelemetry specification maps them for formats other than OTLP."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, InstrumentationScope, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from triton_trace_collector.store.attributes import plain
from triton_trace_collector.store.search import SPAN_KINDS, STATUS_CODES
from triton_trace_collector.store.spans import service_of
from triton_trace_proto.names import common

Tag = tuple[str, str | bool | int | float | bytes]


@dataclass(frozen=True, slots=True)
class Process:
    service: str
    tags: tuple[Tag, ...]


@dataclass(frozen=True, slots=True)
class Reference:
    is_parent: bool
    trace_id: bytes
    span_id: bytes


@dataclass(frozen=True, slots=True)
class Log:
    time_ns: int
    fields: list[Tag]


@dataclass(frozen=True, slots=True)
class Span:
    trace_id: bytes
    span_id: bytes
    name: str
    references: list[Reference]
    start_ns: int
    duration_ns: int
    tags: list[Tag]
    logs: list[Log]
    process: Process


def from_otlp(trace: trace_pb2.TracesData) -> list[Span]:
    """In order of start, and an enclosing span first: Grafana names a trace after the first of its earliest spans."""
    spans = []
    for resource in trace.resource_spans:
        tags = tuple(tag for tag in _tags(resource.resource.attributes) if tag[0] != common.SERVICE_NAME)
        process = Process(service_of(resource.resource), tags)
        for scope in resource.scope_spans:
            spans += [_span(span, scope.scope, process) for span in scope.spans]
    return sorted(spans, key=lambda span: (span.start_ns, -span.duration_ns, _has_parent(span)))


def tag_value(value: AnyValue) -> str | bool | int | float | bytes:
    kind = value.WhichOneof("value")
    if kind in ("array_value", "kvlist_value"):
        return msgspec.json.encode(plain(value)).decode()
    scalar: str | bool | int | float | bytes = getattr(value, kind) if kind else ""
    # One NaN makes Jaeger fail to encode the whole reply as JSON.
    return str(scalar) if isinstance(scalar, float) and not math.isfinite(scalar) else scalar


def _has_parent(span: Span) -> bool:
    return any(reference.is_parent for reference in span.references)


def _span(span: trace_pb2.Span, scope: InstrumentationScope, process: Process) -> Span:
    references = [Reference(True, span.trace_id, span.parent_span_id)] if any(span.parent_span_id) else []
    references += [
        Reference(False, link.trace_id, link.span_id)
        for link in span.links
        if len(link.trace_id) == 16 and len(link.span_id) == 8 and any(link.trace_id)
    ]
    implied: list[tuple[str, str | bool | int | None]] = [
        ("span.kind", SPAN_KINDS.get(span.kind)),
        ("otel.scope.name", scope.name),
        ("otel.scope.version", scope.version),
        ("otel.status_code", STATUS_CODES.get(span.status.code)),
        ("otel.status_description", span.status.message),
        ("error", span.status.code == trace_pb2.Status.STATUS_CODE_ERROR),
        ("w3c.tracestate", span.trace_state),
        ("otel.dropped_attributes_count", span.dropped_attributes_count),
        ("otel.dropped_events_count", span.dropped_events_count),
        ("otel.dropped_links_count", span.dropped_links_count),
    ]
    tags = [*_tags(span.attributes), *((key, value) for key, value in implied if value)]
    duration_ns = max(span.end_time_unix_nano - span.start_time_unix_nano, 0)
    logs = [_log(event) for event in span.events]
    return Span(
        span.trace_id, span.span_id, span.name, references, span.start_time_unix_nano, duration_ns, tags, logs, process
    )


def _log(event: trace_pb2.Span.Event) -> Log:
    fields = dict(_tags(event.attributes))
    return Log(event.time_unix_nano, [("event", fields.pop("event", event.name)), *sorted(fields.items())])


def _tags(attributes: Iterable[KeyValue]) -> Iterator[Tag]:
    return ((attribute.key, tag_value(attribute.value)) for attribute in attributes)
