"""Connects to the backend that `--forward` names."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from triton_trace_collector.errors import TraceError
from triton_trace_proto import endpoints
from triton_trace_proto.otlp.connection import Connection
from triton_trace_proto.otlp.failures import SendError
from triton_trace_proto.otlp.sender import OtlpSender, SettingNames

_SETTINGS = SettingNames(
    "--forward", "OTEL_EXPORTER_OTLP_HEADERS", "--forward must be an address that takes OTLP/HTTP at /v1/traces"
)


def connect(address: str, own_urls: Iterable[str]) -> OtlpSender:
    url = endpoints.traces_url(address if "://" in address else f"http://{address}")
    if not endpoints.is_address(url):
        raise TraceError("--forward must be the OTLP/HTTP address of a backend, such as http://tempo:4318")
    if _host_port_path(url) in [_host_port_path(endpoints.traces_url(own)) for own in own_urls]:
        raise TraceError("--forward names this collector itself, so every span would go round for ever")
    if any(item.strip() and "=" not in item for item in (endpoints.otel_variable("HEADERS") or "").split(",")):
        raise TraceError("OTEL_EXPORTER_OTLP_HEADERS must have the form name=value,name=value")
    url, password = endpoints.split_password(url)
    try:
        connection = Connection(url, endpoints.otel_headers() | password, endpoints.TlsFiles.from_environment())
    except SendError as error:
        raise TraceError(str(error)) from None
    return OtlpSender(connection, url, _SETTINGS, "triton-trace-collector")


def _host_port_path(url: str) -> tuple[str | None, int, str]:
    parts = urlsplit(url)
    host = "127.0.0.1" if parts.hostname == "localhost" else parts.hostname
    return host, parts.port or (443 if parts.scheme == "https" else 80), parts.path
