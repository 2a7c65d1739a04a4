"""Attachments by digest, over an index and a blob store. A blob is an `Attachment` message, as it was sent."""

import contextlib
import functools
import threading
from collections.abc import Callable, Collection, Iterator, Sequence

import msgspec
from google.protobuf.message import DecodeError

from triton_trace_collector.base import clock, limits
from triton_trace_collector.errors import NotFoundError, TooLargeError, TraceError, UnavailableError
from triton_trace_collector.store.interfaces import Store
from triton_trace_collector.store.otlp.spans import is_id
from triton_trace_collector.store.records import AttachmentRow
from triton_trace_proto import attachments
from triton_trace_proto.attachments import AttachmentError
from triton_trace_proto.attachments.pack import Pack, PackError
from triton_trace_proto.v1.attachments_pb2 import ENCODING_DELTA, ENCODING_PACK, Attachment, Refusal

# A blob's key holds the period in which it was put. A blob is deleted only well after its period, so a sender that
# puts the attachment again meanwhile writes another key, and no lock is needed between collectors.
BLOB_PERIOD_US = 600_000_000
UPLOAD_TIMEOUT_US = 3 * BLOB_PERIOD_US  # retention spares a blob that has no row yet for twice as long
_CACHED_PACKS = 4
_Find = Callable[[list[str]], dict[str, AttachmentRow]]


class DamagedError(TraceError):
    status = 500


class TooLateError(UnavailableError):
    def __init__(self) -> None:
        super().__init__("storing attachments took so long that retention may have removed them: send again")


class PutResult(msgspec.Struct):
    stored: int = 0
    stored_bytes: int = 0
    refused: list[Refusal] = []


class Attachments:
    def __init__(self, store: Store) -> None:
        self._store = store
        # One content may be 64 MiB, whatever the size of its request.
        self._checking = threading.Lock()
        self._pack = functools.lru_cache(_CACHED_PACKS)(lambda digest: Pack(self.read(digest)))

    def missing(self, digests: Collection[str]) -> list[str]:
        """Return the digests that are not stored. The others count as used now, since the sender will not send them."""
        held = self._find_and_touch(digests)
        return [digest for digest in dict.fromkeys(digests) if digest not in held]

    def put(self, sent: Sequence[Attachment]) -> PutResult:
        """Check attachments against their digests, and store the new ones. Invalid ones are refused one by one."""
        now_us, result, decoded = clock.now_us(), PutResult(), 0
        held = self._find_and_touch([digest for attachment in sent for digest in (attachment.digest, attachment.base)])
        accepted: dict[str, Attachment] = {}
        rows: list[AttachmentRow] = []
        blobs: dict[str, bytes] = {}
        for attachment in sent:
            digest = attachment.digest
            try:
                with self._checking:
                    checked, size, members = self._check(attachment, held, accepted)
            except AttachmentError as error:
                result.refused.append(Refusal(digest=digest[:64], reason=str(error)))
                continue
            decoded += size
            if decoded > limits.DECODED_BYTES_PER_REQUEST or len(rows) + len(members) > limits.DIGESTS_PER_REQUEST:
                raise TooLargeError(
                    f"the attachments of a request may hold {limits.DIGESTS_PER_REQUEST:,} texts and "
                    f"{limits.DECODED_BYTES_PER_REQUEST >> 30} GiB: send fewer at a time"
                )
            if digest not in held and digest not in accepted:
                accepted[digest] = checked
                base = checked.base if checked.encoding == ENCODING_DELTA else ""
                key = "-".join(filter(None, [digest, base[:16], str(now_us // BLOB_PERIOD_US)]))
                blobs[key] = checked.SerializeToString()
                rows.append(AttachmentRow(digest, key, base, len(blobs[key]), now_us))
            rows += [AttachmentRow(member, "", digest, 0, now_us) for member in members]
        if blobs:
            self._store.blobs.put(blobs)
        if clock.now_us() - now_us > UPLOAD_TIMEOUT_US:
            raise TooLateError
        if rows:
            self._store.index.attachments.add(rows)
        result.stored, result.stored_bytes = len(blobs), sum(map(len, blobs.values()))
        return result

    def read(self, digest: str, find: _Find | None = None) -> bytes:
        """Return an attachment's content, checked against its digest. `find` looks up rows in the index's place."""
        return self._read(digest, lambda each: self.row(each, find))

    def read_each(self, digests: Sequence[str]) -> Iterator[bytes | None]:
        """Yield each attachment's content, or None if it is missing or damaged. The index is asked only twice."""
        find = self._store.index.attachments.find
        rows = find({digest for digest in digests if is_id(digest, 64)})
        rows |= find({row.parent for row in rows.values() if row.parent} - rows.keys())
        for digest in digests:
            try:
                yield self._read(digest, lambda each: rows.get(each) or self.row(each))
            except (NotFoundError, DamagedError):
                yield None

    def _read(self, digest: str, row_of: Callable[[str], AttachmentRow | None]) -> bytes:
        row = row_of(digest)
        if row is None:
            raise NotFoundError(
                f"there is no attachment {digest[:64]!r}: it has not arrived yet, was dropped, or has been pruned"
            )
        try:
            if not row.blob:
                return self._pack(row.parent).read(digest)
            data = self._store.blobs.get(row.blob)
            if data is None:
                raise AttachmentError("its blob is missing")
            stored = Attachment.FromString(data)
            stored.digest = digest
            return attachments.decode(stored, self._read(row.parent, row_of) if row.parent else None)
        except (AttachmentError, PackError, DecodeError) as error:
            raise DamagedError(f"the stored attachment {digest[:12]} is damaged: {error}") from None

    def row(self, digest: str, find: _Find | None = None) -> AttachmentRow | None:
        find = find or self._store.index.attachments.find
        return find([digest]).get(digest) if is_id(digest, 64) else None

    def _find_and_touch(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        """Return the rows of the stored attachments, and mark them as used so that retention keeps them."""
        index, now_us = self._store.index, clock.now_us()
        rows = index.attachments.find({digest for digest in digests if is_id(digest, 64)})
        stale = [digest for digest, row in rows.items() if row.touched_us < now_us - BLOB_PERIOD_US]
        if stale:
            index.attachments.touch(stale, now_us)
            for digest in set(stale) - set(index.attachments.find(stale)):  # pruned between the two
                del rows[digest]
        return rows

    def _check(
        self, attachment: Attachment, held: dict[str, AttachmentRow], accepted: dict[str, Attachment]
    ) -> tuple[Attachment, int, Collection[str]]:
        """Verify an attachment. Return it as it is to be stored, its decoded size, and its members if it is a pack."""
        if not is_id(attachment.digest, 64):
            raise AttachmentError("its digest is not a SHA-256 in lower-case hex")
        base, on_delta = None, False
        if attachment.encoding == ENCODING_DELTA:
            if earlier := accepted.get(attachment.base):
                if earlier.encoding == ENCODING_DELTA:
                    raise AttachmentError("its base is itself a delta")
                base = attachments.decode(earlier)
            elif row := held.get(attachment.base):
                on_delta = bool(row.blob and row.parent)
                with contextlib.suppress(NotFoundError, DamagedError):
                    base = self.read(attachment.base)
        content = attachments.decode(attachment, base)
        if attachment.encoding == ENCODING_PACK:
            members = attachments.checked_members(content)
            return attachment, sum(members.values()), members
        # The sender cannot know that another sent this base as a delta, and chains of deltas are not kept.
        return attachments.whole(content) if on_delta else attachment, len(content), ()


def put_before(key: str, time_us: int) -> bool:
    """Return whether this is the key of an attachment's blob that was written before that time."""
    digest, _, rest = key.partition("-")
    period = rest.rpartition("-")[2]
    return is_id(digest, 64) and period.isdecimal() and (int(period) + 1) * BLOB_PERIOD_US <= time_us
