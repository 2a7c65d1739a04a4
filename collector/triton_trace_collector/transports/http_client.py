"""An HTTP client for a collector or another OTLP backend, which trusts whom jobs are told to trust."""

import os
import ssl

import httpx

from triton_trace_collector.errors import TraceError
from triton_trace_collector.server import paths


def otel_variable(name: str) -> str:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")


def open_client(url: httpx.URL, headers: dict[str, str], timeout: httpx.Timeout) -> httpx.Client:
    verify = _trusted() if url.scheme == "https" else False  # loading certificates takes 20 ms
    try:
        # A proxy would reach its own loopback.
        return httpx.Client(headers=headers, timeout=timeout, verify=verify, trust_env=not paths.is_loopback(url.host))
    except (ImportError, ValueError, httpx.InvalidURL):  # its text may hold the proxy's password
        raise TraceError(
            "HTTP_PROXY, HTTPS_PROXY, ALL_PROXY or NO_PROXY has a value that cannot be used, such as a SOCKS proxy "
            "without the socksio package: unset it"
        ) from None


def _trusted() -> ssl.SSLContext:
    file = otel_variable("CERTIFICATE") or None
    try:
        return ssl.create_default_context(cafile=file)
    except OSError as error:
        raise TraceError(f"cannot read {file}, which OTEL_EXPORTER_OTLP_CERTIFICATE names: {error}") from None
