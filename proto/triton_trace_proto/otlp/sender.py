"""Sends OTLP over HTTP, and classifies the answers.

OpenTelemetry's own exporter is not used, since it hides the status, Retry-After and partial success.
"""

import gzip
import json
import re
from typing import NamedTuple, TypeVar
from urllib.parse import urljoin

import zstandard
from google.protobuf import json_format
from google.protobuf.message import DecodeError, Message
from google.protobuf.unknown_fields import UnknownFieldSet
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_proto import endpoints, launch_record
from triton_trace_proto.otlp import rpc_status
from triton_trace_proto.otlp.connection import Connection, Response
from triton_trace_proto.otlp.failures import Failure, SendError

M = TypeVar("M", bound=Message)
TIMEOUT_SECONDS = 30.0
_MAX_ANSWER_BYTES = 300 << 20
_SMALL_BODY_BYTES = 128 << 10
_FAILURES = {
    **dict.fromkeys((400, 422), Failure.REFUSED),
    **dict.fromkeys((401, 403), Failure.DENIED),
    **dict.fromkeys((*range(300, 400), 404, 405, 410, 415, 501), Failure.WRONG_ADDRESS),
    413: Failure.TOO_LARGE,
    500: Failure.SERVER_ERROR,
}


class SettingNames(NamedTuple):
    """The settings that a message tells the user to check."""

    address: str
    credential: str
    address_advice: str


class OtlpSender:
    """Posts spans to `url` as OTLP protobuf over HTTP. Every call may raise SendError."""

    def __init__(self, connection: Connection, url: str, settings: SettingNames, user_agent: str) -> None:
        self._connection = connection
        self._url = url
        self._settings = settings
        self._headers = {"user-agent": user_agent, "content-type": "application/x-protobuf"}
        self._takes_zstd = False  # as its latest answer said
        self._takes_records = False  # likewise

    def send_spans(
        self, request: ExportTraceServiceRequest, timeout: float = TIMEOUT_SECONDS
    ) -> ExportTraceServiceResponse:
        """Send spans. Launch records go as they are only to a collector that says it reads them."""
        as_they_are = self._takes_records
        sent = request if as_they_are else launch_record.unpacked(request)
        response = self._post(self._url, sent, compress=True, timeout=timeout)
        if response.status == 400 and _is_plain_text(response) and request.resource_spans:
            # A TLS port or a proxy refuses any request so. Then the spans are not at fault.
            empty = self._post(self._url, ExportTraceServiceRequest(), compress=True, timeout=timeout)
            if empty.status == 400:
                raise self._status_error(response, Failure.WRONG_ADDRESS)
        self._check_status(response)
        answer = _export_response(response)
        if answer is None:
            raise self._not_otlp_error(response)
        self._takes_records = launch_record.HEADER in response.headers
        if as_they_are and not self._takes_records and launch_record.unpacked(request) is not request:
            return self.send_spans(request, timeout)  # an older collector behind the same address has answered
        if said := answer.partial_success.error_message:
            answer.partial_success.error_message = self._connection.redactor.quote(said)
        return answer

    def call(self, url: str, request: Message, answer: type[M], timeout: float = TIMEOUT_SECONDS) -> M:
        """Call a method of another protobuf service on the same server, such as our attachment service."""
        # Small requests are mostly hex digests and near-equal deltas; large ones are compressed already.
        response = self._post(url, request, compress=request.ByteSize() < 1 << 20, timeout=timeout)
        self._check_status(response)
        try:
            if "protobuf" in _content_type(response):  # any server's empty 200 would mean "nothing is missing"
                return answer.FromString(response.body)
        except DecodeError:
            pass
        raise self._not_otlp_error(response)

    def close(self) -> None:
        self._connection.close()

    def _post(self, url: str, request: Message, *, compress: bool, timeout: float) -> Response:
        body, headers = request.SerializeToString(), dict(self._headers)
        if compress:
            body, headers["content-encoding"] = self._compressed(body)
        response = self._connection.request(url, body, headers, timeout, _MAX_ANSWER_BYTES)
        self._takes_zstd = "zstd" in response.headers.get("accept-encoding", "")
        return response

    def _compressed(self, body: bytes) -> tuple[bytes, str]:
        """Compress a body with zstd if the server accepts it, or else with gzip, whose 32 KiB window saves less."""
        if self._takes_zstd:
            return zstandard.compress(body, 15 if len(body) <= _SMALL_BODY_BYTES else 3), "zstd"
        return gzip.compress(body, compresslevel=6), "gzip"

    def _check_status(self, response: Response) -> None:
        if 200 <= response.status < 300:
            return
        failure = _FAILURES.get(response.status, Failure.UNAVAILABLE)
        if failure is Failure.REFUSED and _is_web_page(response):
            raise self._not_otlp_error(response)
        raise self._status_error(response, failure)

    def _status_error(self, response: Response, failure: Failure) -> SendError:
        settings, quote = self._settings, self._connection.redactor.quote
        reason = quote(_reason(response))
        if failure is Failure.DENIED:
            advice = f"set {settings.credential} to a credential that it accepts"
            # Our collector's 403 names the cause, which may not be the credential.
            reason = f"{reason} (see {settings.credential})" if reason and response.status == 403 else advice
        elif 300 <= response.status < 400 and (location := response.headers.get("location")):
            target = quote(endpoints.without_secrets(urljoin(self._url, location) if location[0] == "/" else location))
            reason = f"it redirects to {target}, which is not followed; if that is right, set {settings.address} to it"
        elif failure is Failure.WRONG_ADDRESS:
            reason = f"{reason}; {settings.address_advice}" if reason else settings.address_advice
        message = f"{self._connection.name} answered {response.status}: {reason or 'no reason given'}"
        return SendError(message, failure, response.retry_after)

    def _not_otlp_error(self, response: Response) -> SendError:
        said = self._connection.redactor.quote(_reason(response))
        return SendError(
            f"{self._connection.name} answered {response.status}, but not in OTLP{f' ({said})' if said else ''}: "
            f"check the scheme, the port and the path of {self._settings.address}",
            Failure.WRONG_ADDRESS,
        )


def _content_type(response: Response) -> str:
    return response.headers.get("content-type", "").lower()


def _is_plain_text(response: Response) -> bool:
    is_structured = "protobuf" in _content_type(response) or "json" in _content_type(response)
    return bool(response.body) and not is_structured and not _is_web_page(response)


def _is_web_page(response: Response) -> bool:
    return "html" in _content_type(response) or response.body.startswith(b"<")


def _export_response(response: Response) -> ExportTraceServiceResponse | None:
    """Parse an OTLP acknowledgement in protobuf or JSON. Return None if the body is not one."""
    answer = ExportTraceServiceResponse()
    if not response.body:
        return answer
    try:
        if "json" in _content_type(response):  # some backends answer so to any request
            fields = json.loads(response.body)
            if isinstance(fields, dict):
                json_format.ParseDict(fields, answer, ignore_unknown_fields=True)
            return answer
        answer.ParseFromString(response.body)
    except (ValueError, TypeError, RecursionError, json_format.ParseError, DecodeError):
        return None
    # Some text is valid protobuf by chance.
    is_protobuf = "protobuf" in _content_type(response) or not len(UnknownFieldSet(answer))
    return answer if is_protobuf and not _is_web_page(response) else None


def _reason(response: Response) -> str:
    """Extract the server's explanation from a response: a Status's message, a page's title, or the text."""
    if "protobuf" in _content_type(response) and (message := rpc_status.message(response.body)):
        return message
    text = response.body[: 64 << 10].decode(errors="ignore")
    if _is_web_page(response):
        title = re.search(r"<title>([^<]*)", text, re.IGNORECASE)
        return title[1] if title else ""
    try:
        return str(json.loads(text)["message"])
    except (ValueError, TypeError, KeyError, RecursionError):
        return text
