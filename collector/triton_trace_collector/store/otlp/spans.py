"""A stored trace, put together from its chunks."""

import operator
import re
from collections.abc import Collection, Iterator
from typing import TypeGuard

from opentelemetry.proto.resource.v1.resource_pb2 import Resource
from opentelemetry.proto.trace.v1.trace_pb2 import ScopeSpans, Span, TracesData

from triton_trace_collector.store.facts.launch_records import STUB_KEY, record_in
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.otlp import wire
from triton_trace_proto.names import common

_is_hex = re.compile("[0-9a-f]+").fullmatch
_outline = operator.attrgetter("span_id", "parent_span_id", "start_time_unix_nano", "end_time_unix_nano")


def is_id(text: str | None, digits: int) -> TypeGuard[str]:
    """Return whether the text is exactly so many lower-case hex digits."""
    return text is not None and len(text) == digits and _is_hex(text) is not None


def duration_ms(span: Span) -> float:
    """Return the span's duration, or 0 if the sender's clock stepped back."""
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
    """Read traces by id. Each span is there once, in an order that does not depend on how the spans arrived."""
    chunks: dict[str, list[tuple[bytes, bytes]]] = {}
    for trace_id, envelope, data in index.chunks(trace_ids):
        chunks.setdefault(trace_id, []).append((envelope, data))
    _unpack_records(index, chunks)
    return {trace_id: _assemble(parts) for trace_id, parts in chunks.items()}


def _unpack_records(index: Index, chunks: dict[str, list[tuple[bytes, bytes]]]) -> None:
    """Put the summaries of launch records in the place of their stubs. A trace that was rolled up is removed."""
    stubs: dict[str, tuple[bytes, str]] = {}  # by trace: the envelope and the process
    for trace_id, parts in chunks.items():
        for place, (envelope, data) in enumerate(parts):
            if STUB_KEY.encode() in data:
                kept = ScopeSpans()
                for span in ScopeSpans.FromString(data).spans:
                    if [pair.key for pair in span.attributes] == [STUB_KEY]:
                        stubs[trace_id] = envelope, span.attributes[0].value.string_value
                    else:
                        kept.spans.append(span)
                parts[place] = envelope, kept.SerializeToString()
    rolled_up = set(stubs)
    for fact in index.facts("launches", {process for _, process in stubs.values()}) if stubs else ():
        if fact.trace_id in stubs:
            summaries = ScopeSpans(spans=record_in(fact).spans(fact.trace_id))
            chunks[fact.trace_id].append((stubs[fact.trace_id][0], summaries.SerializeToString()))
            rolled_up.discard(fact.trace_id)
    for trace_id in rolled_up:
        del chunks[trace_id]


def _assemble(chunks: list[tuple[bytes, bytes]]) -> TracesData:
    """Join chunks into a trace: roots first, then by time. Of two spans with one id, the later-ending one wins."""
    # The job's own record of a compile replaces a copy that was imported before it arrived.
    chunks = [chunk for chunk in chunks if common.IMPORTED_WITH.encode() not in chunk[0]] or chunks
    kept: dict[bytes, tuple[bool, int, int, bytes, bytes, bytes]] = {}
    for envelope, data in chunks:
        outlines = map(_outline, wire.Spans.FromString(data).spans[:])
        for (span_id, parent_id, start, end), raw in zip(
            outlines, wire.RawSpans.FromString(data).spans[:], strict=True
        ):
            entry = parent_id != b"", start, end, span_id, raw, envelope
            if span_id not in kept or entry[2:] > kept[span_id][2:]:
                kept[span_id] = entry
    groups: dict[bytes, list[bytes]] = {}
    for _, _, _, _, raw, envelope in sorted(kept.values()):
        groups.setdefault(envelope, []).append(raw)
    trace = TracesData()
    for envelope, raws in groups.items():
        group = trace.resource_spans.add()
        group.MergeFromString(envelope)
        group.scope_spans[0].MergeFromString(wire.RawSpans(spans=raws).SerializeToString())
    return trace
