"""The core of the collector, without its servers. HTTP, gRPC, outboxes and bundles all store and read through it."""

from collections.abc import Mapping, Sequence

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_collector.base import clock
from triton_trace_collector.ingest import batches, inline_ir
from triton_trace_collector.store.attachments import Attachments
from triton_trace_collector.store.facts import payloads
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.otlp.spans import is_id
from triton_trace_collector.store.reading.reader import StoreReader
from triton_trace_collector.store.reading.trace_view import TraceView
from triton_trace_collector.store.records import Batch, Change
from triton_trace_proto.v1.attachments_pb2 import Attachment, ClaimRecipeResponse, PutResponse


class Observer:
    """Receives the collector's events, from many threads. Subclasses override the methods that they need."""

    def spans_stored(self, request: ExportTraceServiceRequest, batch: Batch, changes: list[Change]) -> None:
        """Called after spans are stored and before the sender is answered. UnavailableError makes it send again.

        `request` holds the accepted spans, with large inline IR already turned into attachments.
        """

    def spans_rejected(self, count: int) -> None: ...

    def attachments_put(self, stored: int, stored_bytes: int, refused: int) -> None: ...

    def request_answered(self, protocol: str, route: str, status: int, seconds: float) -> None:
        """Called after each reply. `route` is a URL pattern or a gRPC method, and `status` always an HTTP status."""

    def close(self) -> None: ...


class Collector:
    def __init__(self, store: Store, public_url: str | None = None) -> None:
        self.store = store
        self.public_url = public_url and public_url.rstrip("/")
        self.bound_url = "http://127.0.0.1:4318"  # a server sets its own
        self.observers: list[Observer] = []
        self.attachments = Attachments(store)
        self.reader = StoreReader(store.index, self.attachments)
        self.view = TraceView(store.index, self.reader)

    def base_url(self, asked_at: str | None = None) -> str:
        """Return the URL for links: the public one, else the one that this request came to, else the server's own."""
        return self.public_url or (asked_at or self.bound_url).rstrip("/")

    def export(self, request: ExportTraceServiceRequest, heard_us: int | None = None) -> ExportTraceServiceResponse:
        """Stores spans durably, and may change `request`. `heard_us` is when they were sent, if that is not now."""
        response = ExportTraceServiceResponse()
        self._write(request, self._to_batch(request, heard_us, response))
        return response

    def export_together(self, sent: Sequence[tuple[ExportTraceServiceRequest, int]]) -> None:
        """Stores several requests, each with its `heard_us`, in one transaction."""
        merged, whole = ExportTraceServiceRequest(), Batch(clock.now_us())
        for request, heard_us in sent:
            batch = self._to_batch(request, heard_us, ExportTraceServiceResponse())
            merged.MergeFrom(request)
            whole.chunks += batch.chunks
            whole.facts += batch.facts
            whole.operations |= batch.operations
            whole.spans += batch.spans
        self._write(merged, whole)

    def put(self, attachments: Sequence[Attachment]) -> PutResponse:
        result = self.attachments.put(attachments)
        for observer in self.observers:
            observer.attachments_put(result.stored, result.stored_bytes, len(result.refused))
        return PutResponse(refused=result.refused)

    def claim(
        self, recipe_ids: Sequence[str], worker: str, lease_seconds: int, queued_us: Mapping[str, int] | None = None
    ) -> ClaimRecipeResponse:
        """Lease one of these recipes to a replay worker, and report which of them already have a result.

        A replay that gave up for a temporary reason is a result only for the workers that had queued it by then.
        """
        index, now_us = self.store.index, clock.now_us()
        asked = [recipe for recipe in dict.fromkeys(recipe_ids) if is_id(recipe, 64)]
        outcomes = ((fact.subject, payloads.decode.decode(fact.data)) for fact in index.facts("outcome", asked))
        done = {recipe: outcome for recipe, outcome in outcomes if _is_final(outcome, (queued_us or {}).get(recipe, 0))}
        undone = [recipe for recipe in asked if recipe not in done]
        granted = index.claim(undone, worker, now_us, now_us + lease_seconds * 1_000_000) if undone else None
        replayed = {recipe: outcome for recipe, outcome in done.items() if isinstance(outcome, payloads.Replayed)}
        return ClaimRecipeResponse(
            granted=granted,
            done=[recipe for recipe in asked if recipe in done],
            proposed_trials={recipe: each.proposed_trials for recipe, each in replayed.items() if each.proposed_trials},
        )

    def close(self) -> None:
        for observer in self.observers:
            observer.close()
        self.store.close()

    def _to_batch(
        self, request: ExportTraceServiceRequest, heard_us: int | None, response: ExportTraceServiceResponse
    ) -> Batch:
        now_us = clock.now_us()
        heard_us = min(heard_us or now_us, now_us)
        try:
            return batches.to_batch(request, now_us, heard_us, sanitized=False)
        except batches.NeedsSanitizingError:
            self._sanitize(request, response)
            return batches.to_batch(request, now_us, heard_us, sanitized=True)

    def _write(self, request: ExportTraceServiceRequest, batch: Batch) -> None:
        if batch.chunks:
            changes = self.store.index.write(batch)
            for observer in self.observers:
                observer.spans_stored(request, batch, changes)

    def _sanitize(self, request: ExportTraceServiceRequest, response: ExportTraceServiceResponse) -> None:
        """Remove spans with invalid ids, and move large inline IR into attachments."""
        if rejected := batches.remove_invalid(request):
            response.partial_success.rejected_spans = rejected
            response.partial_success.error_message = "a trace id must be 16 bytes and a span id 8, not all zero"
            for observer in self.observers:
                observer.spans_rejected(rejected)
        if texts := inline_ir.extract(request):
            self.put(texts)


def _is_final(replayed: payloads.Part, queued_us: int) -> bool:
    retry_after_us = replayed.retry_after_us if isinstance(replayed, payloads.Replayed) else None
    return retry_after_us is None or queued_us <= retry_after_us
