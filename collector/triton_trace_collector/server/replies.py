"""Errors as HTTP replies, each in the form that its caller reads."""

import msgspec
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from triton_trace_collector.base import paths
from triton_trace_collector.errors import TraceError


def json_reply(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


def error_reply(request: Request, error: TraceError) -> Response:
    message, path = str(error).encode(errors="replace").decode(), request.scope["path"]
    if "application/json" in request.headers.get("accept", "") or path.startswith("/api/"):
        # OTLP's clients look for `message`.
        response = json_reply({"error": message} | ({"message": message} if path == paths.SPANS else {}), error.status)
    elif media_type(request) == paths.PROTOBUF:
        response = Response(_rpc_status(message), error.status, media_type=paths.PROTOBUF)
    elif media_type(request) == "application/json":
        response = json_reply({"message": message}, error.status)
    else:
        response = PlainTextResponse(f"{message}\n", error.status)
    if error.status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def _rpc_status(message: str) -> bytes:
    """A google.rpc.Status that has only its message, field 2. Its own package is not worth a dependency."""
    text = message.encode()[:16000].decode(errors="ignore").encode()
    length = bytes([len(text)]) if len(text) < 0x80 else bytes([len(text) & 0x7F | 0x80, len(text) >> 7])
    return b"\x12" + length + text
