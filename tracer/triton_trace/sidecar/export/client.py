"""The sidecar's HTTP client: OTLP for any backend, and the attachment service of our collector."""

from collections.abc import Iterable, Mapping

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace.base import VERSION
from triton_trace.spool.destination import Destination
from triton_trace_proto import endpoints
from triton_trace_proto.otlp.connection import Connection
from triton_trace_proto.otlp.sender import OtlpSender, SettingNames
from triton_trace_proto.v1 import attachments_pb2 as pb

_QUICK_SECONDS = 3.0
_COLLECTOR = SettingNames(
    "TRITON_TRACE_ENDPOINT",
    "TRITON_TRACE_TOKEN",
    "TRITON_TRACE_ENDPOINT must be a triton-trace collector; for others use OTEL_EXPORTER_OTLP_ENDPOINT",
)
_BACKEND = SettingNames(
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_HEADERS",
    "check the path: OTEL_EXPORTER_OTLP_ENDPOINT gets /v1/traces added, unlike OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
)


class CollectorClient:
    """Calls a collector or another OTLP backend over HTTP. Every call may raise SendError, also the constructor."""

    def __init__(self, destination: Destination) -> None:
        url = destination.url
        assert url is not None
        self._attachments = f"{url}/triton_trace.v1.AttachmentService/"
        self._sender = OtlpSender(
            Connection(url, dict(destination.headers), destination.tls, is_collector=destination.is_collector),
            url + endpoints.TRACES_PATH if destination.is_collector else url,
            _COLLECTOR if destination.is_collector else _BACKEND,
            f"triton-trace/{VERSION}",
        )

    def send_spans(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        return self._sender.send_spans(request)

    def find_missing(self, digests: Iterable[str]) -> list[str]:
        request = pb.FindMissingRequest(digests=digests)
        return list(self._sender.call(self._attachments + "FindMissing", request, pb.FindMissingResponse).digests)

    def put(self, attachments: Iterable[pb.Attachment]) -> list[pb.Refusal]:
        request = pb.PutRequest(attachments=attachments)
        return list(self._sender.call(self._attachments + "Put", request, pb.PutResponse).refused)

    def get(self, digest: str) -> bytes:
        return self._sender.call(self._attachments + "Get", pb.GetRequest(digest=digest), pb.GetResponse).content

    def claim(self, queued_us: Mapping[str, int], lease_seconds: int, worker: str) -> pb.ClaimRecipeResponse:
        request = pb.ClaimRecipeRequest(
            recipe_ids=list(queued_us), queued_us=queued_us, worker=worker, lease_seconds=lease_seconds
        )
        return self._sender.call(self._attachments + "ClaimRecipe", request, pb.ClaimRecipeResponse, _QUICK_SECONDS)

    def probe(self) -> None:
        """Send an empty request with a short timeout, to check that the destination answers."""
        self._sender.send_spans(ExportTraceServiceRequest(), _QUICK_SECONDS)

    def close(self) -> None:
        self._sender.close()
