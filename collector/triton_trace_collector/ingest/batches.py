"""Turns an OTLP request into a batch for the index. Every span passes through here, so the loop is kept lean."""

import hashlib
from collections.abc import Sequence

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, Span

from triton_trace_collector.ingest.facts import ChunkFacts, Process, may_state_facts
from triton_trace_collector.store import terms
from triton_trace_collector.store.records import Batch, Chunk

_NO_TRACE, _NO_SPAN = bytes(16), bytes(8)
# A span's status ends with its code, and only the 6 bytes of its flags can follow.
_STATUS_ERROR, _STATUS_WITHIN = b"\x18\x02", -8


def remove_invalid(request: ExportTraceServiceRequest) -> int:
    """Removes the spans that no trace can hold, and returns how many they were."""
    removed = 0
    for group in request.resource_spans:
        for scope in group.scope_spans:
            valid = [span for span in scope.spans if _is_valid(span.trace_id, span.span_id, span.parent_span_id)]
            if len(valid) < len(scope.spans):
                removed += len(scope.spans) - len(valid)
                kept = ScopeSpans(spans=valid)
                del scope.spans[:]
                scope.spans.extend(kept.spans)
    return removed


def to_batch(request: ExportTraceServiceRequest, received_us: int, heard_us: int) -> Batch:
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
            traces: dict[bytes, list[Span]] = {}
            for span in scope.spans:
                traces.setdefault(span.trace_id, []).append(span)
            for trace_id, spans in traces.items():
                _add_chunk(batch, trace_id.hex(), spans, envelope, process, heard_us)
    return batch


def _is_valid(trace_id: bytes, span_id: bytes, parent_id: bytes) -> bool:
    sized = len(trace_id) == 16 and len(span_id) == 8 and len(parent_id) in (0, 8)
    return sized and trace_id != _NO_TRACE and span_id != _NO_SPAN


def _add_chunk(
    batch: Batch, trace_id: str, spans: Sequence[Span], envelope: bytes, process: Process, heard_us: int
) -> None:
    stated = ChunkFacts(trace_id, process, heard_us)
    service, failed = process.service, False
    for span in spans:
        raw = span.SerializeToString()
        if may_state_facts(raw):
            stated.add(span)
        failed = failed or _STATUS_ERROR in raw[_STATUS_WITHIN:]
    data = ScopeSpans(spans=spans).SerializeToString()
    operations = {(service, span.name, span.kind) for span in spans}
    starts = [span.start_time_unix_nano for span in spans]
    longest_ns = max(span.end_time_unix_nano - start for span, start in zip(spans, starts, strict=True))
    filed = terms.tags_in(data)
    filed.update(terms.operation(name) for _, name, _ in operations)
    if failed:
        filed.add(terms.ERROR)
    key = int.from_bytes(hashlib.sha256(envelope + data).digest()[:8], "big", signed=True)
    references = frozenset(terms.digests_in(data) | stated.references)
    times = min(starts) // 1000, max(starts) // 1000, max(longest_ns, 0) // 1000
    batch.chunks.append(Chunk(trace_id, key, service, envelope, data, *times, frozenset(filed), references))
    batch.facts += stated.finish()
    batch.operations |= operations
    batch.operations.update((service, f"pass {name}", Span.SPAN_KIND_INTERNAL) for name in stated.passes)
    batch.spans += len(spans)
