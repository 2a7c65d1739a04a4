"""Search terms of a chunk. They are found in its bytes, since decoding every attribute would halve the ingest rate.

A term may be there by mistake, since a search checks each trace that it finds. None may be missing.
"""

from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

ERROR = "error"
_KEYS = (common.KERNEL_NAME, names.STATUS)
_MAX_VALUE_BYTES = 125  # the longest whose lengths take one byte each on the wire
_BEFORE_VALUE = [(key, key.encode() + b"\x12") for key in _KEYS]


def operation(name: str) -> str:
    return f"operation={name}"


def tag(key: str, value: str) -> str | None:
    """Return the search term for a string attribute, or None if that attribute is not indexed."""
    filed = key in _KEYS and value.isprintable() and 0 < len(value.encode()) <= _MAX_VALUE_BYTES
    return f"{key}={value}" if filed else None


def tags_in(data: bytes) -> set[str]:
    """Return the search terms of the indexed attributes in these encoded spans."""
    found = {
        f"{key}={text.decode(errors='replace')}"
        for key, before in _BEFORE_VALUE
        # After the key come the value's length, the tag of a string, the string's length and the string.
        for text in {rest[3 : 3 + rest[2]] for rest in data.split(before)[1:] if rest[1:2] == b"\n" and rest[3:4]}
    }
    if b"\n\x05error\x12" in data:
        found.add(ERROR)
    return found
