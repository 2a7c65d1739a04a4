"""How much memory a request will take, told before it is parsed: two bytes of protobuf can become two hundred."""

import contextlib
from typing import Any

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TooLargeError

# Bytes of memory, as measured while a request is stored.
_PER_BYTE = 6
_PER_OBJECT = 100
_PER_JSON_BYTE = 45

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_Layout = dict[int, "_Layout | None"]  # by tag, the fields that become objects: messages, and strings in a list


def of_json(body: bytes) -> int:
    return len(body) * _PER_JSON_BYTE


class Scale:
    """Weighs the protobuf bodies of one type of message."""

    def __init__(self, message: type[Message]) -> None:
        layouts: dict[str, _Layout] = {}
        self._layout = _layout(message.DESCRIPTOR, layouts)
        first_bytes = {tag & 0x7F for layout in layouts.values() for tag in layout}
        self._not_tags = bytes(byte for byte in range(256) if byte & 0x7F not in first_bytes)

    def weigh(self, body: bytes) -> int:
        # Each object begins with a tag. Other bytes look like one too, so this is quick and about three times too many.
        objects = len(body.translate(None, self._not_tags))
        if objects > limits.OBJECTS_PER_REQUEST:
            objects = _count(body, self._layout, limits.OBJECTS_PER_REQUEST + 1)
        if objects > limits.OBJECTS_PER_REQUEST:
            raise TooLargeError(f"a body may hold {limits.OBJECTS_PER_REQUEST:,} objects: send less at a time")
        return len(body) * _PER_BYTE + objects * _PER_OBJECT


def _layout(message: Any, known: dict[str, _Layout]) -> _Layout:
    """Of a message's descriptor."""
    if message.full_name not in known:
        layout = known.setdefault(message.full_name, {})
        empty = GetMessageClass(message)()
        for field in message.fields:
            if field.message_type:
                layout[field.number << 3 | _SIZED] = _layout(field.message_type, known)
            elif hasattr(getattr(empty, field.name), "append"):  # releases of protobuf share no other way to ask
                layout[field.number << 3 | _SIZED] = None
    return known[message.full_name]


def _count(body: bytes, layout: _Layout, most: int) -> int:
    """Of a damaged body, the objects before the damage, which is where its parser stops too."""
    count, at, end = 0, 0, len(body)
    outer: list[tuple[_Layout, int]] = []
    with contextlib.suppress(IndexError):  # also how the outermost message ends
        while count < most:
            while at >= end:
                layout, end = outer.pop()
            tag, at = _varint(body, at)
            kind = tag & 7
            if kind == _SIZED:
                size, at = _varint(body, at)
                count += tag in layout
                if size and (inner := layout.get(tag)):
                    outer.append((layout, end))
                    layout, end = inner, at + size
                else:
                    at += size
            elif kind == _VARINT:
                at = _varint(body, at)[1]
            else:
                at += 8 if kind == _FIXED64 else 4 if kind == _FIXED32 else 0
    return count


def _varint(body: bytes, at: int) -> tuple[int, int]:
    if (value := body[at]) < 0x80:
        return value, at + 1
    value = 0
    for place, byte in enumerate(body[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise IndexError
