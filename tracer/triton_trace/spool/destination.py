"""Where spans go. Each destination has its own spool and sidecar, so that jobs never send each other's data."""

import os
from typing import NamedTuple

from triton_trace.base import guard
from triton_trace.base.settings import Settings
from triton_trace_proto import endpoints, folder, ids


class Destination(NamedTuple):
    """Says where a job's spans are sent, and with which credentials: a collector, another backend or nowhere."""

    url: str | None = None  # our collector's base URL, or another backend's address for traces; None for the folder
    is_collector: bool = False  # it takes attachments and grants recipes
    grpc: bool = False
    headers: tuple[tuple[str, str], ...] = ()
    certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> "Destination":
        """Build the destination that the settings and the OTEL_* variables name."""
        backend = endpoints.otel_variable("ENDPOINT")
        if settings.endpoint:
            url, grpc = settings.endpoint, False
            # Headers that are meant for another backend may be its credentials: they do not go to the collector.
            headers = {} if backend else endpoints.otel_headers()
            if settings.token:
                headers["authorization"] = f"Bearer {settings.token}"
        elif backend and (exporters := _otlp_exporters()):
            grpc = "otlp_proto_grpc" in exporters or (endpoints.otel_variable("PROTOCOL") or "").lower() == "grpc"
            url = _backend_url(backend, grpc=grpc)
            if not endpoints.is_address(url):
                guard.warn(
                    "OTEL_EXPORTER_OTLP_ENDPOINT must look like http://host:4318; traces stay in the folder only"
                )
                return cls()
            url, password = endpoints.split_password(url)
            headers = endpoints.otel_headers() | password
        else:
            return cls()
        tls = endpoints.TlsFiles.from_environment()
        files = tls.certificate, tls.client_certificate, tls.client_key
        return cls(url, bool(settings.endpoint), grpc, tuple(sorted(headers.items())), *files)

    @property
    def tls(self) -> endpoints.TlsFiles:
        return endpoints.TlsFiles(self.certificate, self.client_certificate, self.client_key)

    @property
    def key(self) -> str:
        """A hash of the address and credentials, which names the spool. The trusted certificate is no part of it."""
        if self.url is None:
            return folder.LOCAL
        return ids.derived_trace_id(self.url, self.is_collector, self.grpc, self.headers, self.client_certificate)[:16]

    @property
    def shown_url(self) -> str | None:
        """The URL without password and query, for files and messages."""
        return self.url and endpoints.without_secrets(self.url)

    @property
    def ir_url(self) -> str | None:
        return f"{self.url}/ir/" if self.is_collector else None

    def spool(self, trace_folder: str) -> folder.Spool:
        return folder.Spool.of_this_host(trace_folder, self.key)

    def __repr__(self) -> str:
        return f"Destination({self.shown_url!r})"


def _otlp_exporters() -> set[str]:
    """Return the OTLP exporters that OTEL_TRACES_EXPORTER lists. With none, the endpoint is for metrics or logs."""
    listed = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    return {name.strip() for name in listed.split(",")} & {"otlp", "otlp_proto_http", "otlp_proto_grpc"}


def _backend_url(endpoint: str, *, grpc: bool) -> str:
    if "://" not in endpoint:
        secure = grpc and (endpoints.otel_variable("INSECURE") or "").lower() != "true"
        endpoint = f"{'https' if secure else 'http'}://{endpoint}"
    if grpc or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
        return endpoint
    return endpoints.traces_url(endpoint)
