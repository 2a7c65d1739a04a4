"""One request to the other backend, over OTLP/HTTP, and what its answer means."""

import gzip
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

import httpx
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_collector.errors import TraceError
from triton_trace_collector.transports.http_client import open_client, otel_variable
from triton_trace_proto import retry_after

_PATH = "/v1/traces"
_TIMEOUT = httpx.Timeout(15, connect=5)


@dataclass(frozen=True)
class Answer:
    # refused: these spans are at fault. failed: they may be. later: they are not, so they must be kept.
    verdict: Literal["accepted", "too_large", "refused", "failed", "later"]
    cause: str = ""
    rejected_spans: int = 0
    retry_after: float = 0


class Backend:
    def __init__(self, url: str, own_urls: Iterable[str]) -> None:
        self._url = _traces_url(url)
        if _place(self._url) in [_place(_traces_url(own)) for own in own_urls]:
            raise TraceError("--forward names this collector itself, so every span would go round for ever")
        self.name = str(self._url.copy_with(userinfo=b"", query=None))
        headers = {"content-type": "application/x-protobuf", "content-encoding": "gzip"}
        self._client = open_client(self._url, _configured_headers() | headers, _TIMEOUT)

    def send(self, request: ExportTraceServiceRequest) -> Answer:
        try:
            response = self._client.post(self._url, content=gzip.compress(request.SerializeToString(), 1))
        except httpx.LocalProtocolError:
            return Answer("later", "a header of OTEL_EXPORTER_OTLP_HEADERS is not valid")  # the error quotes it
        except httpx.HTTPError as error:
            return Answer("later", str(error) or type(error).__name__)
        if response.is_success:
            try:
                partial = ExportTraceServiceResponse.FromString(response.content).partial_success
            except DecodeError:
                # A sign-in page in front of the backend also answers 200.
                is_page = "html" in response.headers.get("content-type", "")
                return Answer("later", "it answered with a web page") if is_page else Answer("accepted")
            return Answer("accepted", partial.error_message[:200], max(partial.rejected_spans, 0))
        cause = f"it answered {response.status_code} {response.reason_phrase}"
        match response.status_code:
            case 413:
                return Answer("too_large", cause)
            case 400 | 422:
                return Answer("refused", cause)
            case 500:
                return Answer("failed", cause)
        # OTLP calls 401, 403 and 404 final, but here they mean a wrong setting, which someone will mend.
        return Answer("later", cause, retry_after=retry_after.seconds(response.headers.get("retry-after", "")))

    def close(self) -> None:
        self._client.close()


def _traces_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise TraceError("--forward must be the OTLP/HTTP address of a backend, such as http://tempo:4318")
    return url.copy_with(path=url.path.rstrip("/").removesuffix(_PATH) + _PATH)


def _place(url: httpx.URL) -> tuple[str, int | None, str]:
    return "127.0.0.1" if url.host == "localhost" else url.host, url.port, url.path


def _configured_headers() -> dict[str, str]:
    pairs = [pair.partition("=") for pair in otel_variable("HEADERS").split(",") if pair.strip()]
    headers = {unquote(name).strip().lower(): unquote(value).strip() for name, _, value in pairs}
    if not all(name and value and (name + value).isascii() and value.isprintable() for name, value in headers.items()):
        raise TraceError("OTEL_EXPORTER_OTLP_HEADERS must have the form name=value,name=value, in ASCII")
    return headers
