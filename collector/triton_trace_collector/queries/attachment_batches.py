"""The query that gives an action many attachments at once."""

import msgspec

from triton_trace_collector.errors import TooLargeError, TraceError, UnavailableError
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
    for digest in wanted:
        try:
            found.append(content := reader.attachment(digest))
        except UnavailableError:
            raise
        except TraceError:
            found.append(None)
        else:
            if (size := size + len(content)) > _ENOUGH_BYTES:
                break
    return msgspec.msgpack.encode(found)
