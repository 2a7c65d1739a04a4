"""Estimates the memory that a request will take, before it is parsed.

A limit on bytes is not enough: two bytes of protobuf can become an object of a hundred, and the parser has no limit of
its own. So the objects are counted in the encoded body.
"""

import contextlib
import functools
from typing import Any

from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TooLargeError

# Bytes of memory, as measured while a request is stored.
_PER_BYTE = 6
_PER_OBJECT = 100
PER_JSON_BYTE = 45

_VARINT, _FIXED64, _SIZED, _FIXED32 = 0, 1, 2, 5
_Layout = dict[int, "_Layout | None"]  # by tag, the fields that become objects: messages, and strings in a list


def of_protobuf(message: type[Message], body: bytes) -> int:
    """Return the estimated bytes of memory for an encoded `message`. Raise TooLargeError if it has too many objects."""
    layout, non_tag_bytes = _describe(message.DESCRIPTOR)
    # Each object begins with a tag. Counting all bytes that look like one is quick, and about three times too high.
    objects = len(body.translate(None, non_tag_bytes))
    if objects > limits.OBJECTS_PER_REQUEST:
        objects = _count_objects(body, layout, limits.OBJECTS_PER_REQUEST + 1)
    if objects > limits.OBJECTS_PER_REQUEST:
        raise TooLargeError(f"a body may hold {limits.OBJECTS_PER_REQUEST:,} objects: send less at a time")
    return len(body) * _PER_BYTE + objects * _PER_OBJECT


@functools.cache
def _describe(descriptor: Any) -> tuple[_Layout, bytes]:
    """Return a message type's layout, and the byte values with which none of its objects can begin."""
    layouts: dict[str, _Layout] = {}
    layout = _layout(descriptor, layouts)
    first_bytes = {tag & 0x7F for nested in layouts.values() for tag in nested}
    return layout, bytes(byte for byte in range(256) if byte & 0x7F not in first_bytes)


def _layout(message: Any, known: dict[str, _Layout]) -> _Layout:
    """Return the layout for a message's descriptor, and add it and those of nested messages to `known`."""
    if message.full_name not in known:
        layout = known.setdefault(message.full_name, {})
        empty = GetMessageClass(message)()
        for field in message.fields:
            if field.message_type:
                layout[field.number << 3 | _SIZED] = _layout(field.message_type, known)
            elif hasattr(getattr(empty, field.name), "append"):  # releases of protobuf share no other way to ask
                layout[field.number << 3 | _SIZED] = None
    return known[message.full_name]


def _count_objects(body: bytes, layout: _Layout, most: int) -> int:
    """Count the objects in a body, up to `most`. Like the parser, it stops where the body is damaged."""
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
    """Return the varint at this offset, and the offset after it."""
    if (value := body[at]) < 0x80:
        return value, at + 1
    value = 0
    for place, byte in enumerate(body[at : at + 10]):
        value |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return value, at + place + 1
    raise IndexError
