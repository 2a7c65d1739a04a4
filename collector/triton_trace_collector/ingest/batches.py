"""Turns an OTLP request into a batch for the index. Every span passes through here, so the loops are kept lean."""

import hashlib
import itertools
import operator

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from triton_trace_collector.ingest import inline_ir
from triton_trace_collector.ingest.facts import ChunkFacts, Process, may_state_facts
from triton_trace_collector.ingest.references import attachments_named_in
from triton_trace_collector.store import terms, wire
from triton_trace_collector.store.records import Batch, Chunk

_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
_ids = operator.attrgetter("trace_id", "span_id", "parent_span_id")
_outline = operator.attrgetter("name", "kind", "start_time_unix_nano", "end_time_unix_nano", "status")


class NeedsMendingError(Exception):
    """A span has an invalid id or large inline IR. That is rare, so no other request pays for a look beforehand."""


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


def to_batch(request: ExportTraceServiceRequest, received_us: int, heard_us: int, *, mended: bool) -> Batch:
    """`heard_us` is when the sender was last known to live, by the receiver's clock."""
    batch = Batch(received_us)
    for group in request.resource_spans:
        process = Process.of(group.resource)
        for scope in group.scope_spans:
            envelope = ResourceSpans(
                resource=group.resource,
                schema_url=group.schema_url,
                scope_spans=[ScopeSpans(scope=scope.scope, schema_url=scope.schema_url)],
            ).SerializeToString()
            encoded, envelope_hash = scope.SerializeToString(), hashlib.sha256(envelope).digest()
            traces: dict[bytes, list[tuple[wire.Span, bytes]]] = {}
            raws = wire.RawSpans.FromString(encoded).spans[:]
            if not mended and any(map(inline_ir.may_be_in, raws)):
                raise NeedsMendingError
            for entry in zip(wire.Spans.FromString(encoded).spans[:], raws, strict=True):
                trace_id, span_id, parent_id = _ids(entry[0])
                if not _is_valid(trace_id, span_id, parent_id):
                    raise NeedsMendingError
                traces.setdefault(trace_id, []).append(entry)
            for trace_id, entries in traces.items():
                _add_chunk(batch, trace_id.hex(), entries, envelope, envelope_hash, process, heard_us)
    return batch


def _is_valid(trace_id: bytes, span_id: bytes, parent_id: bytes) -> bool:
    sized = len(trace_id) == 16 and len(span_id) == 8 and len(parent_id) in (0, 8)
    return sized and trace_id != _NO_TRACE and span_id != _NO_SPAN


def _add_chunk(
    batch: Batch,
    trace_id: str,
    entries: list[tuple[wire.Span, bytes]],
    envelope: bytes,
    envelope_hash: bytes,
    process: Process,
    heard_us: int,
) -> None:
    stated, service = ChunkFacts(trace_id, process, heard_us), process.service
    spans, raws = zip(*entries, strict=True)
    for span, raw in entries:
        if may_state_facts(raw):
            stated.add(span)
    data = wire.RawSpans(spans=raws).SerializeToString()
    names, kinds, starts, ends, statuses = zip(*map(_outline, spans), strict=True)
    filed = terms.tags_in(data)
    filed.update(map(terms.operation, set(names)))
    if any(statuses) and any(map(wire.has_failed, spans)):
        filed.add(terms.ERROR)
    key = int.from_bytes(hashlib.sha256(envelope_hash + data).digest()[:8], "big", signed=True)
    references = frozenset(attachments_named_in(data) | stated.references)
    times = min(starts) // 1000, max(starts) // 1000, max(0, *map(operator.sub, ends, starts)) // 1000
    batch.chunks.append(Chunk(trace_id, key, service, envelope, data, *times, frozenset(filed), references))
    batch.facts += stated.finish()
    batch.operations.update(zip(itertools.repeat(service), names, kinds))
    if stated.passes:
        batch.operations.update((service, f"pass {name}", Span.SPAN_KIND_INTERNAL) for name in stated.passes)
    batch.spans += len(spans)
