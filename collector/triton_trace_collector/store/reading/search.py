"""A search for traces, as Jaeger means it: one span must match all of it, with its resource's and events' tags."""

import contextlib
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, Status, TracesData

from triton_trace_collector.base.attributes import python_value
from triton_trace_collector.store.otlp import terms, wire
from triton_trace_collector.store.otlp.spans import service_of
from triton_trace_collector.store.records import ChunkQuery
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

SPAN_KINDS = {1: "internal", 2: "server", 3: "client", 4: "producer", 5: "consumer"}
STATUS_CODES = {Status.STATUS_CODE_OK: "OK", Status.STATUS_CODE_ERROR: "ERROR"}
# Tags that Jaeger makes from a span's fields, or that reading adds: no stored attribute need have their key.
_DERIVED_TAGS = ("span.kind", "otel.", "event", "w3c.tracestate", names.IR_URL)
_RESOURCE_KEYS = (common.JOB, common.RANK, common.PROCESS_ID, common.TRITON_VERSION, common.TRITON_BUILD, common.GPU)


class TraceSearch(msgspec.Struct, kw_only=True):
    service: str | None = None
    operation: str | None = None
    tags: dict[str, str] = {}
    since_us: int | None = None  # both bound the span's start
    until_us: int | None = None
    min_duration_us: int | None = None
    max_duration_us: int | None = None
    limit: int = 20

    def chunk_query(self, deadline: float) -> ChunkQuery:
        """Return an index query that finds at least every chunk with a matching stored span."""
        query = ChunkQuery(
            service=self.service or None,
            since_us=self.since_us,
            until_us=self.until_us,
            min_duration_us=self.min_duration_us,
            deadline=deadline,
        )
        for key, value in self.tags.items():
            if key == "error":
                query.terms += [terms.ERROR] if value == "true" else []
            elif not key.startswith(_DERIVED_TAGS):
                encodings = list(_encodings(key, value))
                term = terms.tag(key, value) if len(encodings) == 1 else None
                if term:
                    query.terms.append(term)
                else:
                    query.needles.append(encodings)
                    query.resource_needles += [encodings] if key in _RESOURCE_KEYS else []
        if self.operation:
            query.terms.append(terms.operation(self.operation))
        return query

    def matches(self, trace: TracesData) -> bool:
        stored = [key for key in self.tags if key != "error" and not key.startswith(_DERIVED_TAGS)]
        needles = [list(_encodings(key, self.tags[key])) for key in stored]
        for group in trace.resource_spans:
            for scope in group.scope_spans:
                around = group.resource.SerializeToString() + scope.scope.SerializeToString()
                # Looking in a span's bytes is ten times quicker than reading its attributes.
                left = [either for either in needles if not _holding([around], either)]
                places: Iterable[int] = range(len(scope.spans))
                if left:
                    raws = wire.RawSpans.FromString(scope.SerializeToString()).spans[:]
                    places = sorted(set.intersection(*(_holding(raws, either) for either in left)))
                spans = map(scope.spans.__getitem__, places)
                if any(self._span_matches(group.resource, scope, span) for span in spans):
                    return True
        return False

    def _span_matches(self, resource: Resource, scope: ScopeSpans, span: Span) -> bool:
        if self.operation and span.name != self.operation:
            return False
        duration_us = (span.end_time_unix_nano - span.start_time_unix_nano) // 1000
        if (
            not _within(span.start_time_unix_nano // 1000, self.since_us, self.until_us)
            or not _within(duration_us, self.min_duration_us, self.max_duration_us or None)
            or (self.service and service_of(resource) != self.service)
        ):
            return False
        if not self.tags:
            return True
        found = {key for key, value in _field_tags(scope, span) if value is not None and self.tags.get(key) == value}
        holders: list[Any] = [span, resource, scope.scope, *span.events]
        pairs = (pair for holder in holders for pair in holder.attributes if pair.key in self.tags)
        found.update(pair.key for pair in pairs if reads_as(python_value(pair.value), self.tags[pair.key]))
        return len(found) == len(self.tags)


def reads_as(value: object, text: str) -> bool:
    """Return whether an attribute's value equals the text of a Jaeger search tag."""
    if isinstance(value, str):
        return value == text
    if isinstance(value, float):
        with contextlib.suppress(ValueError):
            return value == float(text) or f"{value:.10g}" == text
    return msgspec.json.encode(value).decode() == text


def _holding(messages: list[bytes], needles: list[bytes]) -> set[int]:
    """Return the indexes of the messages that contain one of the needles."""
    return {place for needle in needles for place, data in enumerate(messages) if needle in data}


def _within(value: int, low: int | None, high: int | None) -> bool:
    return (low is None or value >= low) and (high is None or value <= high)


def _field_tags(scope: ScopeSpans, span: Span) -> Iterator[tuple[str, str | None]]:
    """Yield the tags that Jaeger derives from a span's fields."""
    yield "error", "true" if span.status.code == Status.STATUS_CODE_ERROR else None
    yield "span.kind", SPAN_KINDS.get(span.kind)
    yield "otel.status_code", STATUS_CODES.get(span.status.code)
    yield "otel.status_description", span.status.message or None
    yield "w3c.tracestate", span.trace_state or None
    for prefix in ("otel.scope", "otel.library"):
        yield f"{prefix}.name", scope.scope.name or None
        yield f"{prefix}.version", scope.scope.version or None
    yield from (("event", event.name) for event in span.events)


def _encodings(key: str, text: str) -> Iterator[bytes]:
    """Yield the byte strings that an attribute with this key and this text may start with on the wire."""
    values = [AnyValue(string_value=text)]
    if text in ("true", "false"):
        values.append(AnyValue(bool_value=text == "true"))
    with contextlib.suppress(ValueError):
        values.append(AnyValue(int_value=int(text)))
    yield from (KeyValue(key=key, value=value).SerializeToString() for value in values)
    key_only = KeyValue(key=key).SerializeToString()
    if text.startswith(("[", "{")):
        yield key_only
    with contextlib.suppress(ValueError):
        # Jaeger shows ten digits of a double, so only its type can be looked for.
        yield KeyValue(key=key, value=AnyValue(double_value=float(text))).SerializeToString()[: -struct.calcsize("d")]
