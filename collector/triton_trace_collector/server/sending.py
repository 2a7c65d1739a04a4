"""Sends a reply no faster than its reader takes it. uvicorn would keep a copy of all that is unread, for any time."""

from collections.abc import Callable

import anyio
from starlette.types import Message, Send

from triton_trace_collector.base import limits

_PIECE_BYTES = 256 << 10


class StalledReaderError(Exception):
    pass


def charging(send: Send, charge: Callable[[int], None]) -> Send:
    """`charge` is told the size of a large reply before any of it is sent, and may raise."""

    async def charged(message: Message) -> None:
        size = int(dict(message.get("headers", ())).get(b"content-length", 0))
        if size > limits.SMALL_REPLY_BYTES:
            charge(size)
        await send(message)

    return charged


async def send_body(message: Message, send: Send) -> None:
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
