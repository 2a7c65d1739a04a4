"""OTLP over gRPC, for OTEL_EXPORTER_OTLP_PROTOCOL=grpc."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace.spool.destination import Destination
from triton_trace_proto import endpoints, launch_record
from triton_trace_proto.otlp import credentials, rpc_status
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.otlp.sender import TIMEOUT_SECONDS

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
# The codes that are left out are those that OTLP calls retryable.
_FAILURES = {
    grpc.StatusCode.INVALID_ARGUMENT: Failure.REFUSED,
    grpc.StatusCode.FAILED_PRECONDITION: Failure.REFUSED,
    grpc.StatusCode.ALREADY_EXISTS: Failure.REFUSED,
    grpc.StatusCode.NOT_FOUND: Failure.REFUSED,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Failure.REFUSED,
    grpc.StatusCode.UNAUTHENTICATED: Failure.DENIED,
    grpc.StatusCode.PERMISSION_DENIED: Failure.DENIED,
    grpc.StatusCode.UNIMPLEMENTED: Failure.WRONG_ADDRESS,
    grpc.StatusCode.INTERNAL: Failure.SERVER_ERROR,
    grpc.StatusCode.UNKNOWN: Failure.SERVER_ERROR,
}
_ADVICE = {
    Failure.DENIED: "; set OTEL_EXPORTER_OTLP_HEADERS to a credential that it accepts",
    Failure.WRONG_ADDRESS: "; OTEL_EXPORTER_OTLP_ENDPOINT must be a port that takes traces over OTLP/gRPC",
}


class GrpcClient:
    """Sends spans to an OTLP backend over gRPC. Every call may raise SendError, also the constructor."""

    def __init__(self, destination: Destination) -> None:
        credentials.check_headers(dict(destination.headers))
        self._url = destination.shown_url or ""
        self._headers = destination.headers
        self._redactor = credentials.Redactor(destination.url or "", dict(destination.headers))
        address = urlsplit(self._url)
        options = [("grpc.enable_http_proxy", int(not endpoints.is_loopback(address.hostname or "")))]
        if address.scheme == "https":
            self._channel = grpc.secure_channel(address.netloc, _tls(destination.tls), options, grpc.Compression.Gzip)
        else:
            self._channel = grpc.insecure_channel(address.netloc, options, grpc.Compression.Gzip)

    def send_spans(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        export: grpc.UnaryUnaryMultiCallable[ExportTraceServiceRequest, ExportTraceServiceResponse]
        export = self._channel.unary_unary(
            _EXPORT, ExportTraceServiceRequest.SerializeToString, ExportTraceServiceResponse.FromString
        )
        try:
            answer = export(launch_record.unpacked(request), timeout=TIMEOUT_SECONDS, metadata=self._headers)
        except grpc.RpcError as error:
            raise self._error(error) from None
        if said := answer.partial_success.error_message:
            answer.partial_success.error_message = self._redactor.quote(said)
        return answer

    def probe(self) -> None:
        self.send_spans(ExportTraceServiceRequest())

    def close(self) -> None:
        self._channel.close()

    def _error(self, error: grpc.RpcError) -> SendError:
        code, details = error.code(), error.details() or ""
        metadata: Any = error.trailing_metadata() or ()  # pairs, which gRPC's stubs do not know
        delay = rpc_status.retry_delay(dict(metadata).get("grpc-status-details-bin", b""))
        failure = _FAILURES.get(code, Failure.UNAVAILABLE)
        if code is grpc.StatusCode.RESOURCE_EXHAUSTED:
            if delay is not None:
                failure = Failure.UNAVAILABLE
            elif "larger than max" in details or "exceeds maximum size" in details:  # gRPC has no code for this
                failure = Failure.TOO_LARGE
        message = f"{self._url} answered {code.name}: {self._redactor.quote(details)}{_ADVICE.get(failure, '')}"
        return SendError(message, failure, delay or 0)


def _tls(files: endpoints.TlsFiles) -> grpc.ChannelCredentials:
    in_order = (files.certificate, files.client_key, files.client_certificate)
    try:
        return grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in in_order))
    except OSError as error:
        raise SendError(f"cannot read a certificate or key that OTEL_EXPORTER_OTLP_* names: {error}") from None
