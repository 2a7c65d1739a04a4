"""Where each attachment is. Collectors that store one at the same moment may leave several rows for its digest.

A *pin* is a row with neither blob nor parent. It keeps retention from deleting the digest's blobs, and is written
before each row that names a blob. Retention keeps a pin until that row has arrived, so an insert that hangs cannot end
up naming a deleted blob.

A touch writes rows again, which undoes a deletion that had already chosen them. That is right only while their blobs
are there. So after its pins, it looks whether the blob's own row is still there. Retention removes that row before it
asks what is `known`: one of the two must see the other.
"""

from collections.abc import Collection

import msgspec

from triton_trace_collector.base import clock
from triton_trace_collector.store.attachments import UPLOAD_TIMEOUT_US, TooLateError
from triton_trace_collector.store.clickhouse.batcher import Batcher
from triton_trace_collector.store.clickhouse.database import Database, among
from triton_trace_collector.store.clickhouse.schema import ATTACHMENTS, MEMBERS
from triton_trace_collector.store.records import AttachmentRow


class AttachmentRows:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._batcher = Batcher(self._insert)

    def find(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        found = self._chosen(digests)
        if self._database.address.cluster and (missing := set(digests) - found.keys()):
            self._database.catch_up(ATTACHMENTS)
            found |= self._chosen(missing)
        return found

    def known(self, digests: Collection[str]) -> set[str]:
        """Return the digests that have any row, a pin included."""
        found = self._with_rows(digests)
        if self._database.address.cluster and (missing := set(digests) - found):
            self._database.catch_up(ATTACHMENTS)
            found |= self._with_rows(missing)
        return found

    def add(self, rows: Collection[AttachmentRow]) -> None:
        self._write([_pin(row.digest, row.touched_us) for row in rows if row.blob])
        self._write(rows)

    def touch(self, digests: Collection[str], now_us: int) -> None:
        """Mark these attachments and their ancestors as used now, and write the rows of packs' members again."""
        self._database.catch_up(ATTACHMENTS, MEMBERS)
        rows = self._with_ancestors(digests)
        stored = {row.digest for row in rows if row.blob}
        self._write([_pin(digest, now_us) for digest in stored])
        members = [
            AttachmentRow(digest, "", pack, 0, 0)
            for packs in among("pack", stored)
            for pack, digest in self._database.select(f"SELECT pack, digest FROM members WHERE {packs}")
        ]
        self._database.finish_deletions(ATTACHMENTS)
        # A removal takes a pack before its members, so all members were read of each pack that is still there.
        blobs = {row.blob for row in self._select(stored) if row.blob}
        left = {row.digest for row in rows if row.blob in blobs}
        touched = [
            msgspec.structs.replace(row, touched_us=now_us)
            for row in rows
            if (row.blob in blobs if row.blob else row.parent in left)
        ]
        self._write([*(member for member in members if member.parent in left), *touched])

    def _write(self, rows: Collection[AttachmentRow]) -> None:
        if rows and not self._batcher.submit(rows):
            raise TooLateError

    def _chosen(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        """Return the preferred row of each digest, skipping rows whose parent an unfinished removal has deleted."""
        rows, readable = self._with_ancestors(digests), {""}
        while more := {row.digest for row in rows if row.parent in readable} - readable:
            readable |= more
        found: dict[str, AttachmentRow] = {}
        for row in sorted((row for row in rows if row.parent in readable), key=_preference):
            chosen = found.setdefault(row.digest, row)
            chosen.touched_us = max(chosen.touched_us, row.touched_us)
        return {digest: found[digest] for digest in digests if digest in found}

    def _with_ancestors(self, digests: Collection[str]) -> list[AttachmentRow]:
        rows, seen = list[AttachmentRow](), {""}
        while wanted := {*digests, *(row.parent for row in rows)} - seen:
            rows += self._select(wanted)
            seen |= wanted
        return rows

    def _select(self, digests: Collection[str]) -> list[AttachmentRow]:
        rows = (AttachmentRow(*row) for row in self._database.latest(ATTACHMENTS, among("digest", digests)))
        return [row for row in rows if row.blob or row.parent]

    def _with_rows(self, digests: Collection[str]) -> set[str]:
        sql = "SELECT digest FROM attachments PREWHERE "
        return {digest for some in among("digest", digests) for digest in self._database.column(sql + some)}

    def _insert(self, groups: list[Collection[AttachmentRow]]) -> list[bool]:
        """Insert the groups that were put or pinned recently enough, and return for each whether it was inserted."""
        oldest_us = clock.now_us() - UPLOAD_TIMEOUT_US
        in_time = [max(row.touched_us for row in group) >= oldest_us for group in groups]
        rows = [row for group, wanted in zip(groups, in_time, strict=True) if wanted for row in group]
        self._database.insert(ATTACHMENTS, list(map(msgspec.structs.astuple, rows)))
        # After the pack's row, or a removal would take them for those of a pack that is gone.
        self._database.insert(MEMBERS, [(row.parent, row.digest) for row in rows if row.parent and not row.blob])
        return in_time


def _pin(digest: str, now_us: int) -> AttachmentRow:
    return AttachmentRow(digest, "", "", 0, now_us)


def _preference(row: AttachmentRow) -> tuple[bool, bool, str, str]:
    """Sort key: whole attachments, then members of packs, then deltas. So a delta's base is never a delta."""
    return bool(row.parent), bool(row.blob), row.blob, row.parent
