"""Queries on a collector, over its HTTP API."""

import itertools
import time
from typing import Any, TypeVar
from urllib.parse import urlencode

import msgspec
from google.protobuf.message import DecodeError, Message
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_collector.base import paths
from triton_trace_collector.base.attributes import from_json
from triton_trace_collector.base.paging import check_page
from triton_trace_collector.errors import ForbiddenError, NotFoundError, TooLargeError, TraceError, UnavailableError
from triton_trace_collector.model.reader import page_newest_first
from triton_trace_collector.queries.query import Query, refusals
from triton_trace_proto import endpoints
from triton_trace_proto.otlp.connection import Connection, ReadTimeoutError, Response
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.v1.attachments_pb2 import ClaimRecipeRequest, ClaimRecipeResponse, PutRequest, PutResponse

M = TypeVar("M", bound=Message)
_PAGE_SIZE = 25_000
_ATTEMPTS = 3
_MAX_PAUSE_SECONDS = 2
_ERRORS = {403: ForbiddenError, 404: NotFoundError, 413: TooLargeError}
_TEMPORARY_STATUSES = (429, 502, 503, 504)  # a proxy answers 502 or 504 while the collector restarts


class RemoteTransport:
    """Runs queries on a collector, which may be silent for `timeout` seconds. A long list is fetched in pages."""

    def __init__(self, url: str, token: str | None, timeout: float) -> None:
        self._has_token, self._timeout = bool(token), timeout
        if token and not (token.isascii() and token.isprintable()):
            raise TraceError("the token must hold printable ASCII characters only")
        headers = {"authorization": f"Bearer {token.strip()}"} if token else {}
        try:
            self.url = endpoints.base_url(url)
            self._connection = Connection(self.url, headers, endpoints.TlsFiles.from_environment(), is_collector=True)
        except ValueError as error:
            raise TraceError(f"the collector's address {error}") from None
        except SendError as error:
            raise TraceError(str(error)) from None

    def call(self, query: Query, arguments: dict[str, Any]) -> Any:
        limit = arguments.get("limit")
        if query.name != paths.PAGED_QUERY or (limit is not None and limit <= _PAGE_SIZE):
            return self._call_once(query, arguments)

        def fetch(until_us: int | None, size: int) -> Any:
            return self._call_once(query, arguments | {"until_us": until_us, "limit": size, "offset": None})

        offset = arguments.get("offset", 0)
        check_page(limit, offset)
        rows = itertools.islice(page_newest_first(fetch, arguments.get("until_us"), _PAGE_SIZE), offset, None)
        return list(itertools.islice(rows, limit))[::-1]

    def _call_once(self, query: Query, arguments: dict[str, Any]) -> Any:
        given = {name: value for name, value in arguments.items() if value is not None}
        body = given.pop(query.body, None) if query.body else None
        answer = self._request(paths.QUERIES + query.name, given, body, "application/octet-stream")
        if query.types["return"] is bytes:
            return answer
        try:
            return msgspec.json.decode(answer, type=query.types["return"])
        except msgspec.DecodeError as error:
            raise self._not_a_collector(error) from None

    def send(self, message: ExportTraceServiceRequest | PutRequest) -> list[str]:
        if isinstance(message, PutRequest):
            return refusals(self._post(f"/{paths.ATTACHMENT_SERVICE}/Put", message, PutResponse))
        return refusals(self._post(paths.SPANS, message, ExportTraceServiceResponse))

    def lease(self, subject: str, holder: str, seconds: int) -> bool:
        request = ClaimRecipeRequest(recipe_ids=[subject], worker=holder, lease_seconds=seconds)
        return bool(self._post(f"/{paths.ATTACHMENT_SERVICE}/ClaimRecipe", request, ClaimRecipeResponse).granted)

    def _post(self, path: str, message: Message, kind: type[M]) -> M:
        try:
            return kind.FromString(self._request(path, {}, message.SerializeToString(), paths.PROTOBUF))
        except DecodeError as error:
            raise self._not_a_collector(error) from None

    def close(self) -> None:
        self._connection.close()

    def _request(self, path: str, parameters: dict[str, Any], body: bytes | None, media_type: str) -> bytes:
        headers = {"accept": "application/json"} | ({} if body is None else {"content-type": media_type})
        texts = {name: _parameter(value) for name, value in parameters.items()}
        try:
            url = self.url + path + (f"?{urlencode(texts, doseq=True)}" if texts else "")
        except UnicodeError as error:
            raise TraceError(f"the query cannot be sent: {error}") from None
        for attempts_left in reversed(range(_ATTEMPTS)):
            try:
                response = self._connection.request(url, body, headers, self._timeout)
            except ReadTimeoutError as error:
                raise UnavailableError(f"the collector at {error}") from None
            except SendError as error:
                if error.failure is Failure.DENIED:
                    raise ForbiddenError(str(error)) from None
                raise UnavailableError(
                    f"the collector at {error}; check TRITON_TRACE_ENDPOINT, or start it with `triton-trace serve`"
                ) from None
            if not (attempts_left and "retry-after" in response.headers):
                break
            time.sleep(min(response.retry_after, _MAX_PAUSE_SECONDS))
        if response.status == 200:
            return response.body
        raise self._error_of(response)

    def _error_of(self, response: Response) -> TraceError:
        status = response.status
        if status == 401:
            problem = "does not accept this token" if self._has_token else "needs a token"
            return TraceError(f"the collector at {self.url} {problem}: set TRITON_TRACE_TOKEN to its full-access token")
        message = (from_json(response.body, dict[str, Any]) or {}).get("error")
        if status in _TEMPORARY_STATUSES:
            cause = f"the collector at {self.url} does not answer (HTTP status {status})"
            return UnavailableError(message if isinstance(message, str) else cause)
        if not isinstance(message, str):
            return self._not_a_collector(f"HTTP status {status}")
        return _ERRORS.get(status, TraceError)(message)

    def _not_a_collector(self, cause: object) -> TraceError:
        return TraceError(f"{self.url} does not answer as a triton-trace collector of this version would ({cause})")


def _parameter(value: object) -> object:
    """Return an argument as the query string has it. A list repeats its parameter, and a dict is one of NAME=VALUE."""
    if isinstance(value, dict):
        return [f"{name}={each}" for name, each in value.items()]
    return str(value).lower() if isinstance(value, bool) else value
