"""The query that gives an action many attachments at once."""

import msgspec

from triton_trace_collector.errors import TooLargeError
from triton_trace_collector.model.reader import Reader

MAX_DIGESTS = 200  # they must fit into a query string
_ENOUGH_BYTES = 16 << 20


def attachments(reader: Reader, digests: str) -> bytes:
    """A MessagePack array of these attachments, with nil for one that is missing or damaged. It stops after 16 MiB."""
    wanted = digests.split(",")
    if len(wanted) > MAX_DIGESTS:
        raise TooLargeError(f"{len(wanted)} digests are too many: ask for at most {MAX_DIGESTS} at a time")
    found: list[bytes | None] = []
    size = 0
    for content in reader.attachments(wanted):
        found.append(content)
        if (size := size + len(content or b"")) > _ENOUGH_BYTES:
            break
    return msgspec.msgpack.encode(found)
