"""Turns an OTLP request into a batch for the index. Every span passes through here, so the loops are kept lean."""

import hashlib
import itertools
import operator

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.ingest import inline_ir
from triton_trace_collector.ingest.facts import ChunkFacts, Process, may_have_facts
from triton_trace_collector.store.facts.launch_records import stub_of
from triton_trace_collector.store.otlp import terms, wire
from triton_trace_collector.store.otlp.spans import is_id, service_of
from triton_trace_collector.store.records import Batch, Chunk, Fact
from triton_trace_proto import launch_record
from triton_trace_proto.names import common

_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_REFERENCE_SUFFIXES = [suffix.encode() for suffix in common.REFERENCE_SUFFIXES]
_ids = operator.attrgetter("trace_id", "span_id", "parent_span_id")
_indexed_fields = operator.attrgetter("name", "kind", "start_time_unix_nano", "end_time_unix_nano", "status")


class NeedsSanitizingError(Exception):
    """A span has an invalid id or large inline IR. That is rare, so requests are not scanned for it first."""


def remove_invalid(request: ExportTraceServiceRequest) -> int:
    """Removes the spans that no trace can hold, and returns how many they were."""
    removed = 0
    for group in request.resource_spans:
        for scope in group.scope_spans:
            kept = ScopeSpans(spans=[span for span in scope.spans if _is_valid(*_ids(span))])
            removed += len(scope.spans) - len(kept.spans)
            del scope.spans[:]
            scope.spans.extend(kept.spans)
    return removed


def to_batch(request: ExportTraceServiceRequest, received_us: int, heard_us: int, *, sanitized: bool) -> Batch:
    """Convert a request to chunks and facts. `heard_us` is when the sender was last alive, by our clock."""
    batch = Batch(received_us)
    last_traces: dict[str | None, str] = {}  # by job
    for group in request.resource_spans:
        service = service_of(group.resource)
        process = Process(**Attributes.of(group.resource.attributes).fields_of(Process))
        for scope in group.scope_spans:
            envelope = ResourceSpans(
                resource=group.resource,
                schema_url=group.schema_url,
                scope_spans=[ScopeSpans(scope=scope.scope, schema_url=scope.schema_url)],
            ).SerializeToString()
            encoded, envelope_hash = scope.SerializeToString(), hashlib.sha256(envelope).digest()
            traces: dict[bytes, list[tuple[wire.Span, bytes]]] = {}
            raws = wire.RawSpans.FromString(encoded).spans[:]
            if not sanitized and any(map(inline_ir.may_be_in, raws)):
                raise NeedsSanitizingError
            for entry in zip(wire.Spans.FromString(encoded).spans[:], raws, strict=True):
                trace_id, span_id, parent_id = _ids(entry[0])
                if not _is_valid(trace_id, span_id, parent_id):
                    raise NeedsSanitizingError
                traces.setdefault(trace_id, []).append(entry)
            for trace_id, entries in traces.items():
                facts = ChunkFacts(trace_id.hex(), process, heard_us)
                _add_chunk(batch, entries, envelope, envelope_hash, service, facts)
                last_traces[process.job] = facts.trace_id
    received_ms = received_us // 1000
    batch.facts += [Fact("received", job, "", received_ms, trace, b"") for job, trace in last_traces.items() if job]
    return batch


def _is_valid(trace_id: bytes, span_id: bytes, parent_id: bytes) -> bool:
    sized = len(trace_id) == 16 and len(span_id) == 8 and len(parent_id) in (0, 8)
    return sized and trace_id != _NO_TRACE and span_id != _NO_SPAN


def _add_chunk(
    batch: Batch,
    entries: list[tuple[wire.Span, bytes]],
    envelope: bytes,
    envelope_hash: bytes,
    service: str,
    facts: ChunkFacts,
) -> None:
    """Add one trace's spans to the batch, with their facts. Each entry is a span, parsed and as bytes."""
    spans, raws = zip(*entries, strict=True)
    for span, raw in entries:
        if may_have_facts(raw):
            facts.add(span)
    if records := facts.records:
        raws = tuple(
            stub_of(raw, records[span.span_id][0]) if span.span_id in records else raw for span, raw in entries
        )
    data = wire.RawSpans(spans=raws).SerializeToString()
    names, kinds, starts, ends, statuses = zip(*map(_indexed_fields, spans), strict=True)
    search_terms = terms.tags_in(data)
    search_terms.update(map(terms.operation, set(names)))
    for kernel in {summary.kernel for _, record in records.values() for summary in record.summaries}:
        name = launch_record.span_name(kernel)
        search_terms.update(filter(None, [terms.operation(name), terms.tag(common.KERNEL_NAME, kernel)]))
        batch.operations.add((service, name, Span.SPAN_KIND_INTERNAL))
    if any(statuses) and any(map(wire.has_failed, spans)):
        search_terms.add(terms.ERROR)
    key = int.from_bytes(hashlib.sha256(envelope_hash + data).digest()[:8], "big", signed=True)
    references = frozenset(_referenced_digests(data) | facts.references)
    times = min(starts) // 1000, max(starts) // 1000, max(0, *map(operator.sub, ends, starts)) // 1000
    batch.chunks.append(
        Chunk(facts.trace_id, key, service, envelope, data, *times, frozenset(search_terms), references)
    )
    batch.facts += facts.finish()
    batch.operations.update(zip(itertools.repeat(service), names, kinds))
    if facts.passes:
        batch.operations.update((service, f"pass {name}", Span.SPAN_KIND_INTERNAL) for name in facts.passes)
    batch.spans += len(spans)


def _referenced_digests(scope_spans: bytes) -> set[str]:
    """Return the digests of the attachments that these spans name. Retention keeps those for as long as the chunk."""
    if not any(suffix in scope_spans for suffix in _REFERENCE_SUFFIXES):  # as in other applications' spans
        return set()
    return set().union(*filter(None, map(_cached_digests, wire.all_pairs(scope_spans))))


def _digests(pair: bytes) -> tuple[str, ...]:
    key, value = wire.decode_pair(pair)
    if not key.endswith(common.REFERENCE_SUFFIXES):
        return ()
    values = value if isinstance(value, list) else [value]
    return tuple(each for each in values if isinstance(each, str) and is_id(each, 64))


_cached_digests = wire.Memo(_digests, len).__getitem__
