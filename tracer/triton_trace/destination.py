"""Where spans go. Each destination has its own spool and sidecar, so that jobs never send each other's data."""

from __future__ import annotations

import os
from typing import NamedTuple

from triton_trace import guard, values
from triton_trace.settings import Settings
from triton_trace_proto import folder, ids


class Destination(NamedTuple):
    url: str | None = None  # our collector's base URL, or another backend's address for traces; None for the folder
    is_collector: bool = False  # it takes attachments and grants recipes
    grpc: bool = False
    headers: tuple[tuple[str, str], ...] = ()
    certificate: str | None = None
    client_certificate: str | None = None
    client_key: str | None = None

    @classmethod
    def of(cls, settings: Settings) -> Destination:
        backend = _otel("ENDPOINT")
        if not settings.endpoint and not backend:
            return cls()
        # Headers that are meant for another backend may be its credentials: they do not go to the collector.
        headers = {} if settings.endpoint and backend else values.pairs(_otel("HEADERS") or "")
        headers = {name.lower(): value for name, value in headers.items()}
        files = [_otel(name) for name in ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")]
        certificate, client_certificate, client_key = (file and values.path(file) for file in files)
        grpc = not settings.endpoint and (_otel("PROTOCOL") or "").lower() == "grpc"
        if settings.endpoint and settings.token:
            headers["authorization"] = f"Bearer {settings.token}"
        url = settings.endpoint or _backend_url(backend or "", grpc=grpc)
        if not settings.endpoint and not _is_address(url):
            guard.warn("OTEL_EXPORTER_OTLP_ENDPOINT must look like http://host:4318; traces stay in the folder only")
            return cls()
        if "@" in url.partition("://")[2].partition("/")[0]:
            url, headers["authorization"] = _without_password(url)
        return cls(
            url=url,
            is_collector=bool(settings.endpoint),
            grpc=grpc,
            headers=tuple(sorted(headers.items())),
            certificate=certificate,
            client_certificate=client_certificate,
            client_key=client_key,
        )

    @property
    def key(self) -> str:
        """Names the spool. It reveals nothing of the credential, and ignores whom the sender trusts."""
        if self.url is None:
            return folder.LOCAL
        return ids.derived_trace_id(self.url, self.is_collector, self.grpc, self.headers, self.client_certificate)[:16]

    @property
    def shown_url(self) -> str | None:
        """For files and messages: a query may hold a key."""
        return self.url and self.url.partition("?")[0]

    @property
    def ir_url(self) -> str | None:
        return f"{self.url}/ir/" if self.is_collector else None

    def spool(self, trace_folder: str) -> folder.Spool:
        return folder.Spool.of_this_host(trace_folder, self.key)

    def __repr__(self) -> str:
        return f"Destination({self.shown_url!r})"


def otel_is_disabled() -> bool:
    return os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"


def _otel(name: str) -> str | None:
    specific, general = (os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}{name}", "").strip() for signal in ("TRACES_", ""))
    return specific or general or None


def _is_address(url: str) -> bool:
    from urllib.parse import urlsplit

    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _without_password(url: str) -> tuple[str, str]:
    """The URL, and its user and password as a header."""
    from base64 import b64encode
    from urllib.parse import unquote_to_bytes, urlsplit

    parts = urlsplit(url)
    user, _, host = parts.netloc.rpartition("@")
    return parts._replace(netloc=host).geturl(), f"Basic {b64encode(unquote_to_bytes(user)).decode()}"


def _backend_url(endpoint: str, *, grpc: bool) -> str:
    if "://" not in endpoint:
        secure = grpc and (_otel("INSECURE") or "").lower() != "true"
        endpoint = f"{'https' if secure else 'http'}://{endpoint}"
    if grpc or os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "").strip():
        return endpoint
    return endpoint.rstrip("/").removesuffix("/v1/traces") + "/v1/traces"
