"""OTLP spans in Jaeger's model, mapped as the OpenTelemetry specification maps them for formats other than OTLP."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from triton_trace_collector.base.attributes import tag_value
from triton_trace_collector.store.otlp import wire
from triton_trace_collector.store.otlp.spans import service_of
from triton_trace_collector.store.reading.search import SPAN_KINDS, STATUS_CODES
from triton_trace_proto.names import common

T = TypeVar("T")
Value = str | bool | int | float | bytes
_TYPES = {str: "string", bool: "bool", int: "int64", float: "float64", bytes: "binary"}
_MAX_EXACT_IN_JAVASCRIPT = 2**53 - 1
_DROPPED_COUNTS = ("dropped_attributes_count", "dropped_events_count", "dropped_links_count")
_link_ids = operator.attrgetter("trace_id", "span_id")
_fields = operator.attrgetter(
    *("trace_id", "span_id", "parent_span_id", "name", "kind", "start_time_unix_nano", "end_time_unix_nano"),
    *("attributes", "links", "status"),
)


class Tag(msgspec.Struct, frozen=True, gc=False):
    """A tag as in Jaeger's JSON, where an int64 that JavaScript would round is text."""

    key: str
    type: str
    value: Any


class Process(msgspec.Struct, frozen=True, cache_hash=True):
    service: str
    tags: tuple[Tag, ...]


class Log(msgspec.Struct):
    time_ns: int
    fields: list[Tag]


class Span(msgspec.Struct, Generic[T], gc=False):
    trace_id: bytes
    span_id: bytes
    parent_id: bytes | None
    name: str
    start_ns: int
    duration_ns: int
    process: Process
    tags: list[T]
    links: Sequence[tuple[bytes, bytes]]  # trace and span ids
    logs: Sequence[Log] = ()


class Converter(Generic[T]):
    """Converts OTLP spans to Jaeger's. It caches `encode` for each tag, since most attributes repeat."""

    def __init__(self, encode: Callable[[Tag], T]) -> None:
        self._encode = encode
        self._encoded = wire.Memo[bytes, T](lambda raw: encode(_decode_tag(raw)), lambda raw: 2 * len(raw)).__getitem__

    def from_otlp(self, trace: trace_pb2.TracesData) -> list[Span[T]]:
        """Return a trace's spans by start time, enclosing ones first: Grafana names a trace after its first span."""
        spans: list[Span[T]] = []
        for resource in trace.resource_spans:
            tags = tuple(tag for tag in _tags(resource.resource.attributes) if tag.key != common.SERVICE_NAME)
            process = Process(service_of(resource.resource), tags)
            for scope in resource.scope_spans:
                spans += self._spans(scope, process)
        return sorted(spans, key=lambda span: (span.start_ns, -span.duration_ns, span.parent_id is not None))

    def _spans(self, scope: trace_pb2.ScopeSpans, process: Process) -> Iterator[Span[T]]:
        encode, encoded = self._encode, self._encoded
        named = _nonempty_tags({"otel.scope.name": scope.scope.name, "otel.scope.version": scope.scope.version})
        of_scope = [*map(encode, named)]
        last_tags = functools.cache(
            lambda kind: [*map(encode, _nonempty_tags({"span.kind": SPAN_KINDS.get(kind)})), *of_scope]
        )
        for place, lean in enumerate(wire.Spans.FromString(scope.SerializeToString()).spans[:]):
            trace_id, span_id, parent_id, name, kind, start_ns, end_ns, pairs, links, status = _fields(lean)
            made = Span(
                trace_id,
                span_id,
                parent_id if parent_id.strip(b"\0") else None,
                name,
                start_ns,
                end_ns - start_ns if end_ns > start_ns else 0,
                process,
                [*map(encoded, pairs[:]), *last_tags(kind)],
                [*filter(_is_valid_link, map(_link_ids, links[:]))] if links else (),
            )
            if status or lean.WhichOneof("seldom"):
                span = scope.spans[place]
                made.logs = [*map(_log, span.events)]
                made.tags += map(encode, _status_and_dropped_tags(span))
            yield made


def _is_valid_link(link: tuple[bytes, bytes]) -> bool:
    return len(link[0]) == 16 and len(link[1]) == 8 and any(link[0])


def _log(event: trace_pb2.Span.Event) -> Log:
    fields = {tag.key: tag for tag in _tags(event.attributes)}
    name = fields.pop("event", _tag("event", event.name))
    return Log(event.time_unix_nano, [name, *(fields[key] for key in sorted(fields))])


def _status_and_dropped_tags(span: trace_pb2.Span) -> list[Tag]:
    return _nonempty_tags(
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


def _nonempty_tags(values: dict[str, Value | None]) -> list[Tag]:
    return [_tag(key, value) for key, value in values.items() if value]


def _decode_tag(raw: bytes) -> Tag:
    pair = KeyValue.FromString(raw)
    if text := pair.value.string_value:
        return Tag(pair.key, "string", text)
    return _tag(pair.key, tag_value(pair.value))
