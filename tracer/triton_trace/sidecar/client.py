"""Talks to the destination. OpenTelemetry's own exporter hides the status, Retry-After and partial success."""

from __future__ import annotations

import gzip
import io
import ipaddress
import urllib.parse
import urllib.request
from collections.abc import Iterable, Sequence
from typing import TypeVar

import urllib3
import zstandard
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace import __version__
from triton_trace.destination import Destination
from triton_trace_proto import retry_after
from triton_trace_proto.v1 import attachments_pb2 as pb

M = TypeVar("M", bound=Message)
TIMEOUT_SECONDS = 30.0
_QUICK_SECONDS = 3.0
_MAX_RETRY_AFTER_SECONDS = 600.0
_MAX_ANSWER_BYTES = 300 << 20
_PROTOBUF = "application/x-protobuf"
_SMALL_BODY_BYTES = 128 << 10


class SendError(Exception):
    """`status` is HTTP's, or None when nothing answered. The message is one line."""

    def __init__(self, message: str, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after


class CollectorClient:
    """OTLP over HTTP for any backend, and the attachment service of our collector. Every call may raise SendError."""

    def __init__(self, destination: Destination) -> None:
        assert destination.url is not None
        self.url = destination.shown_url or ""
        self._traces_url = self.url + "/v1/traces" if destination.is_collector else destination.url
        self._headers = {
            "user-agent": f"triton-trace/{__version__}",
            **dict(destination.headers),
            "content-type": _PROTOBUF,
        }
        self._pool = _pool(destination)
        self._takes_zstd = False  # as its latest answer said

    def send_spans(self, request: ExportTraceServiceRequest) -> ExportTraceServiceResponse:
        return self._post(self._traces_url, request, ExportTraceServiceResponse, compress=True)

    def find_missing(self, digests: Iterable[str]) -> list[str]:
        return list(self._call("FindMissing", pb.FindMissingRequest(digests=digests), pb.FindMissingResponse).digests)

    def put(self, attachments: Iterable[pb.Attachment]) -> list[pb.Refusal]:
        return list(self._call("Put", pb.PutRequest(attachments=attachments), pb.PutResponse).refused)

    def get(self, digest: str) -> bytes:
        return self._call("Get", pb.GetRequest(digest=digest), pb.GetResponse).content

    def claim(self, recipe_ids: Sequence[str], lease_seconds: int, worker: str) -> pb.ClaimRecipeResponse:
        request = pb.ClaimRecipeRequest(recipe_ids=recipe_ids, worker=worker, lease_seconds=lease_seconds)
        return self._call("ClaimRecipe", request, pb.ClaimRecipeResponse, _QUICK_SECONDS)

    def probe(self) -> None:
        """Finds out quickly whether the destination answers."""
        self._post(self._traces_url, ExportTraceServiceRequest(), ExportTraceServiceResponse, timeout=_QUICK_SECONDS)

    def close(self) -> None:
        self._pool.clear()

    def _call(self, method: str, request: Message, answer: type[M], timeout: float = TIMEOUT_SECONDS) -> M:
        url = f"{self.url}/triton_trace.v1.AttachmentService/{method}"
        # Small requests are mostly hex digests and near-equal deltas; large ones are compressed already.
        return self._post(url, request, answer, compress=request.ByteSize() < 1 << 20, timeout=timeout)

    def _post(
        self, url: str, request: Message, answer: type[M], *, compress: bool = False, timeout: float = TIMEOUT_SECONDS
    ) -> M:
        body, headers = request.SerializeToString(), dict(self._headers)
        if compress:
            body, headers["content-encoding"] = self._compressed(body)
        headers["content-length"] = str(len(body))
        try:
            response = self._pool.request(
                "POST",
                url,
                body=io.BytesIO(body),  # then the timeout holds for each piece, and a slow link gets all of it through
                headers=headers,
                timeout=timeout,
                retries=False,
                redirect=False,  # it could lead the token to another host
                preload_content=False,
            )
            data = response.read(_MAX_ANSWER_BYTES)
            response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError, ValueError) as error:
            raise SendError(f"{self.url} does not answer: {_cause(error)}") from None
        self._takes_zstd = "zstd" in response.headers.get("accept-encoding", "")
        if not 200 <= response.status < 300:
            pause = min(retry_after.seconds(response.headers.get("retry-after", "")), _MAX_RETRY_AFTER_SECONDS)
            raise SendError(_refusal(self.url, response.status, data), response.status, pause)
        content_type = response.headers.get("content-type", _PROTOBUF)
        try:
            if "json" in content_type and answer is ExportTraceServiceResponse:  # some backends always answer so
                return answer()
            if data and "html" in content_type:
                raise DecodeError
            return answer.FromString(data)
        except DecodeError:
            raise SendError(f"{self.url} answers, but not in OTLP: check the address and the port", 404) from None

    def _compressed(self, body: bytes) -> tuple[bytes, str]:
        """gzip looks back only 32 KiB, so it repeats what the ranks and kernels of one message have in common."""
        if self._takes_zstd:
            return zstandard.compress(body, 15 if len(body) <= _SMALL_BODY_BYTES else 3), "zstd"
        return gzip.compress(body, compresslevel=6), "gzip"


def _pool(destination: Destination) -> urllib3.PoolManager:
    url = urllib3.util.parse_url(destination.url or "")
    tls = {
        "ca_certs": destination.certificate,
        "cert_file": destination.client_certificate,
        "key_file": destination.client_key,
    }
    files = {name: file for name, file in tls.items() if file and url.scheme == "https"}
    proxy = urllib.request.getproxies().get(url.scheme or "")
    if not proxy or _is_loopback(url.host or "") or urllib.request.proxy_bypass(url.netloc or ""):
        return urllib3.PoolManager(**files)  # type: ignore[arg-type]
    address = urllib3.util.parse_url(proxy if "://" in proxy else f"http://{proxy}")
    headers = urllib3.make_headers(proxy_basic_auth=address.auth and urllib.parse.unquote(address.auth))
    return urllib3.ProxyManager(address._replace(auth=None).url, proxy_headers=headers, **files)  # type: ignore[arg-type]


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(getattr(error, "strerror", None) or error)


def _refusal(url: str, status: int, body: bytes) -> str:
    hints = {
        401: "set TRITON_TRACE_TOKEN to a token that it accepts",
        403: "set TRITON_TRACE_TOKEN to a token that it accepts",
        404: "TRITON_TRACE_ENDPOINT must be a triton-trace collector; for others use OTEL_EXPORTER_OTLP_ENDPOINT",
    }
    said = " ".join("".join(c if c.isprintable() else " " for c in body[:200].decode(errors="ignore")).split())
    return f"{url} answered {status}: {hints.get(status) or said or 'no reason given'}"
