"""Sends a reply no faster than its reader takes it. uvicorn would keep a copy of all that is unread, for any time."""

from collections.abc import Callable

import anyio
from starlette.types import Message, Send

from triton_trace_collector import limits

_PIECE_BYTES = 256 << 10


class StalledReaderError(Exception):
    pass


def charge_reply(start: Message, charge: Callable[[int], None]) -> None:
    """`charge` may refuse a large reply, which is possible until its `start` has been sent."""
    size = int(dict(start["headers"]).get(b"content-length", 0))
    if size > limits.SMALL_REPLY_BYTES:
        charge(size)


async def send_body(message: Message, send: Send) -> None:
    body = message.get("body", b"")
    if len(body) <= limits.SMALL_REPLY_BYTES:
        await send(message)
        return
    for start in range(0, len(body), _PIECE_BYTES):
        with anyio.move_on_after(limits.READER_SECONDS) as patience:
            await send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": True})
        if patience.cancelled_caught:
            raise StalledReaderError
    await send({**message, "body": b""})
