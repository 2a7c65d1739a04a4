"""How metrics and forwarding learn what the collector does."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.store.records import Batch, Change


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
