"""Reads a request's body within the limits, which hold after decompression too."""

import zlib
from collections.abc import Callable

import anyio
import zstandard
from starlette.requests import ClientDisconnect, Request

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TooLargeError, TraceError, UnavailableError

ENCODINGS = ("gzip", "zstd")
_GZIP = 16 + zlib.MAX_WBITS
_STEP_BYTES = 1 << 20
_ZSTD_STEP_BYTES = 256  # of input, which can stand for 8 MiB
_ZSTD_WINDOW_BYTES = 8 << 20


class UnsupportedMediaError(TraceError):
    status = 415


async def read_body(request: Request, limit: int, reserve: Callable[[int], None]) -> bytes:
    """Return the decompressed body. `reserve` gets the size of each piece before it is kept, and may raise."""
    encoding = request.headers.get("content-encoding", "identity").strip().lower()
    if encoding not in ("identity", "", *ENCODINGS):
        raise UnsupportedMediaError(f"the content encoding {encoding[:40]!r} is not supported: use gzip, zstd or none")
    if int(request.headers.get("content-length", 0)) > limit:
        raise _too_large(limit)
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
                        raise _too_large(limit)
                    reserve(len(piece))
                    pieces.append(piece)
    except zlib.error as error:
        raise TraceError(f"the body is not valid gzip: {error}") from None
    except (TimeoutError, ClientDisconnect):
        raise UnavailableError(f"the body did not arrive whole within {limits.BODY_SECONDS} s") from None
    if encoding == "gzip" and received and not unzipper.eof:
        raise TraceError("the body's gzip stream is cut short")
    body = b"".join(pieces)
    return _decompress_zstd(body, limit, reserve) if encoding == "zstd" and body else body


def _decompress_zstd(body: bytes, limit: int, reserve: Callable[[int], None]) -> bytes:
    """Decompress a body that has fully arrived, so that a slow client holds no decompressor."""
    frame = zstandard.ZstdDecompressor(max_window_size=_ZSTD_WINDOW_BYTES).decompressobj()
    pieces, kept = [], 0
    try:
        for start in range(0, len(body), _ZSTD_STEP_BYTES):
            piece = frame.decompress(body[start : start + _ZSTD_STEP_BYTES])
            kept += len(piece)
            if kept > limit:
                raise _too_large(limit)
            reserve(len(piece))
            pieces.append(piece)
    except zstandard.ZstdError as error:
        raise TraceError(f"the body is not one valid zstd frame: {error}") from None
    if not frame.eof or frame.unused_data:
        raise TraceError("the body is not one whole zstd frame")
    return b"".join(pieces)


def _too_large(limit: int) -> TooLargeError:
    shown = f"{limit >> 20} MiB" if limit >= 1 << 20 else f"{limit >> 10} KiB"
    return TooLargeError(f"the body is larger than {shown}, before or after decompression: send less at a time")
