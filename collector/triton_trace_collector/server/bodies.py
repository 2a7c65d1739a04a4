"""Reads a request's body within the limits, which hold after decompression too."""

import zlib
from collections.abc import Callable

import anyio
from starlette.requests import ClientDisconnect, Request

from triton_trace_collector import limits
from triton_trace_collector.errors import TraceError, UnavailableError
from triton_trace_collector.server.services import too_large

_GZIP = 16 + zlib.MAX_WBITS
_STEP_BYTES = 1 << 20


class UnsupportedError(TraceError):
    status = 415


async def read_body(request: Request, limit: int, charge: Callable[[int], None]) -> bytes:
    """`charge` is told of each piece before it is kept, and may raise."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "", "gzip"):
        raise UnsupportedError(f"the content encoding {encoding[:40]!r} is not supported: use gzip or none")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large(limit)
    pieces: list[bytes] = []
    received = kept = 0
    unzipper = zlib.decompressobj(_GZIP)
    try:
        with anyio.fail_after(limits.BODY_SECONDS):
            async for data in request.stream():
                received += len(data)
                while data:
                    if encoding == "gzip":
                        if unzipper.eof:  # a gzip stream may have several members
                            unzipper = zlib.decompressobj(_GZIP)
                        piece = unzipper.decompress(data, _STEP_BYTES)
                        data = unzipper.unused_data if unzipper.eof else unzipper.unconsumed_tail
                    else:
                        piece, data = data, b""
                    kept += len(piece)
                    if max(received, kept) > limit:
                        raise too_large(limit)
                    charge(len(piece))
                    pieces.append(piece)
    except zlib.error as error:
        raise TraceError(f"the body is not valid gzip: {error}") from None
    except (TimeoutError, ClientDisconnect):
        raise UnavailableError(f"the body did not arrive whole within {limits.BODY_SECONDS} s") from None
    if encoding == "gzip" and received and not unzipper.eof:
        raise TraceError("the body's gzip stream is cut short")
    return b"".join(pieces)
