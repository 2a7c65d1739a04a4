"""OTLP over gRPC, for OTEL_EXPORTER_OTLP_PROTOCOL=grpc."""

from __future__ import annotations

from pathlib import Path
from urllib.parse import urlsplit

import grpc
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace.destination import Destination
from triton_trace.sidecar.client import TIMEOUT_SECONDS, SendError

_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_AS_HTTP = {
    grpc.StatusCode.INVALID_ARGUMENT: 400,
    grpc.StatusCode.UNAUTHENTICATED: 401,
    grpc.StatusCode.PERMISSION_DENIED: 403,
    grpc.StatusCode.UNIMPLEMENTED: 404,
    grpc.StatusCode.RESOURCE_EXHAUSTED: 429,
    grpc.StatusCode.INTERNAL: 500,
    grpc.StatusCode.UNKNOWN: 500,
}


class GrpcClient:
    def __init__(self, destination: Destination) -> None:
        self._url = destination.shown_url or ""
        self._headers = destination.headers
        address = urlsplit(self._url)
        if address.scheme == "https":
            files = (destination.certificate, destination.client_key, destination.client_certificate)
            credentials = grpc.ssl_channel_credentials(*(Path(file).read_bytes() if file else None for file in files))
            self._channel = grpc.secure_channel(address.netloc, credentials, compression=grpc.Compression.Gzip)
        else:
            self._channel = grpc.insecure_channel(address.netloc, compression=grpc.Compression.Gzip)

    def send_spans(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        export: grpc.UnaryUnaryMultiCallable[ExportTraceServiceRequest, ExportTraceServiceResponse]
        export = self._channel.unary_unary(
            _EXPORT, ExportTraceServiceRequest.SerializeToString, ExportTraceServiceResponse.FromString
        )
        try:
            return export(request, timeout=TIMEOUT_SECONDS, metadata=self._headers)
        except grpc.RpcError as error:
            details = " ".join((error.details() or "").split())[:200]
            status = 413 if "larger than max" in details else _AS_HTTP.get(error.code())
            raise SendError(f"{self._url} answered {error.code().name}: {details}", status) from None

    def probe(self) -> None:
        self.send_spans(ExportTraceServiceRequest())

    def close(self) -> None:
        self._channel.close()
