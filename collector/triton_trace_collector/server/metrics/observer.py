"""Counts what the collector does, and answers a scrape."""

import threading

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.exposition import choose_encoder
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from triton_trace_collector.ingest.collector import Collector, Observer
from triton_trace_collector.server.forward.forwarder import Forwarder
from triton_trace_collector.server.metrics.after_warm import AfterWarmCounts
from triton_trace_collector.server.metrics.compiles import CompileCounts, add_series
from triton_trace_collector.server.metrics.state import ForwardState, StoreState
from triton_trace_collector.store.records import Batch, Change

MAX_ROUTES = 100
_SECONDS = (0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10)


class Metrics(Observer):
    def __init__(self, collector: Collector, forwarder: Forwarder | None = None) -> None:
        self._registry = registry = CollectorRegistry()
        # First, since its check of warm-up adds to the counts of compiles.
        registry.register(StoreState(collector, lambda: self._compiles.check_warm_up(collector.reader)))
        self._compiles: CompileCounts = CompileCounts(registry)
        self._after_warm = AfterWarmCounts(registry)
        ProcessCollector(registry=registry)
        if forwarder:
            registry.register(ForwardState(forwarder))
        self._spans = Counter("triton_trace_spans", "Spans received, repeats included.", ["outcome"], registry=registry)
        self._attachments = Counter(
            "triton_trace_attachments", "New attachments received.", ["outcome"], registry=registry
        )
        self._attachment_bytes = Counter("triton_trace_attachment_bytes", "Their size as stored.", registry=registry)
        self._requests = Counter("triton_trace_requests", "Requests answered.", ["outcome"], registry=registry)
        add_series(self._spans, "stored", "rejected")
        add_series(self._attachments, "stored", "refused")
        add_series(self._requests, "ok", "denied", "refused", "unavailable", "error")
        self._seconds = Histogram(
            "triton_trace_request_seconds",
            "Time to answer.",
            ["protocol", "route"],
            registry=registry,
            buckets=_SECONDS,
        )
        self._routes: set[str] = set()
        self._scraping = threading.Lock()

    def routes(self) -> list[Route]:
        return [Route("/metrics", self._scrape, methods=["GET"])]

    def spans_stored(self, request: ExportTraceServiceRequest, batch: Batch, changes: list[Change]) -> None:
        self._spans.labels("stored").inc(batch.spans)
        self._compiles.count(changes)
        self._after_warm.count(batch.facts)

    def spans_rejected(self, count: int) -> None:
        self._spans.labels("rejected").inc(count)

    def attachments_put(self, stored: int, stored_bytes: int, refused: int) -> None:
        self._attachments.labels("stored").inc(stored)
        self._attachments.labels("refused").inc(refused)
        self._attachment_bytes.inc(stored_bytes)

    def request_answered(self, protocol: str, route: str, status: int, seconds: float) -> None:
        if len(self._routes) < MAX_ROUTES:
            self._routes.add(route)
        self._seconds.labels(protocol, route if route in self._routes else "other").observe(seconds)
        self._requests.labels(_outcome(status)).inc()

    def _scrape(self, request: Request) -> Response:
        # Exemplars, which lead from a graph to a trace, exist in the OpenMetrics format alone.
        encode, content_type = choose_encoder(request.headers.get("accept", ""))
        with self._scraping:
            return Response(encode(self._registry), headers={"content-type": content_type})


def _outcome(status: int) -> str:
    """Return the `outcome` label for an HTTP status."""
    if status in (401, 403):
        return "denied"
    if status in (429, 503):
        return "unavailable"
    return "ok" if status < 400 else "refused" if status < 500 else "error"
