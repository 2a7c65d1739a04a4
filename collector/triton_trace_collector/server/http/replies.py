"""Builds JSON and error replies, and sends large replies in pieces."""

from collections.abc import Callable

import anyio
import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import Message, Send

from triton_trace_collector.base import limits, paths
from triton_trace_proto.otlp import rpc_status

JSON = "application/json"
_PIECE_BYTES = 256 << 10


class StalledReaderError(Exception):
    """The client has stopped reading its reply."""


def json_reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type=JSON)


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def error_reply(request: Request, status: int, message: str) -> Response:
    """Return an error in the format that the caller reads: JSON, protobuf or plain text."""
    message, path = message.encode(errors="replace").decode(), request.scope["path"]
    if JSON in request.headers.get("accept", "") or path.startswith("/api/"):
        # OTLP's clients look for `message`.
        return json_reply({"error": message} | ({"message": message} if path == paths.SPANS else {}), status)
    if media_type(request) == paths.PROTOBUF:
        return Response(rpc_status.encode(message), status, media_type=paths.PROTOBUF)
    if media_type(request) == JSON:
        return json_reply({"message": message}, status)
    return PlainTextResponse(f"{message}\n", status)


def with_quota(send: Send, reserve: Callable[[int], None]) -> Send:
    """Wrap `send` so that it reserves the size of a large reply before any of it is sent."""

    async def reserve_and_send(message: Message) -> None:
        size = int(dict(message.get("headers", ())).get(b"content-length", 0))
        if size > limits.SMALL_REPLY_BYTES:
            reserve(size)
        await send(message)

    return reserve_and_send


async def send_body(message: Message, send: Send) -> None:
    """Send a body no faster than the client reads it. uvicorn would buffer all that is unread, with no timeout."""
    body = message.get("body", b"")
    if len(body) <= limits.SMALL_REPLY_BYTES:
        await send(message)
        return
    for start in range(0, len(body), _PIECE_BYTES):
        try:
            with anyio.fail_after(limits.READER_SECONDS):
                await send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": True})
        except TimeoutError:
            raise StalledReaderError from None
    await send({**message, "body": b""})
