"""Where each attachment is. Collectors that store one at the same moment may leave several rows for its digest."""

from collections.abc import Collection

import msgspec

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

    def add(self, rows: Collection[AttachmentRow]) -> None:
        if rows:
            self._batcher.submit(rows)

    def touch(self, digests: Collection[str], now_us: int) -> None:
        """Writes their parents and members again too, which undoes a removal that is under way."""
        self._database.catch_up(ATTACHMENTS, MEMBERS)
        rows = [row for row in self._select(digests) if row.touched_us < now_us]
        parents = self._select({row.parent for row in rows if row.parent})
        stored = {row.digest for row in [*rows, *parents] if row.blob}
        members = [
            AttachmentRow(digest, "", pack, 0, 0)
            for packs in among("pack", stored)
            for pack, digest in self._database.select(f"SELECT pack, digest FROM members WHERE {packs}")
        ]
        # A removal takes a pack before its members, so all members were read of each pack that is still there.
        stored &= {row.digest for row in self._select(stored) if row.blob}
        touched = [msgspec.structs.replace(row, touched_us=now_us) for row in rows]
        self.add([row for row in [*parents, *members, *touched] if (row.digest if row.blob else row.parent) in stored])

    def _chosen(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        found: dict[str, AttachmentRow] = {}
        for row in sorted(self._select(digests), key=_preference):
            chosen = found.setdefault(row.digest, row)
            chosen.touched_us = max(chosen.touched_us, row.touched_us)
        return found

    def _select(self, digests: Collection[str]) -> list[AttachmentRow]:
        return [AttachmentRow(*row) for row in self._database.latest(ATTACHMENTS, among("digest", digests))]

    def _insert(self, groups: list[Collection[AttachmentRow]]) -> list[None]:
        rows = [row for group in groups for row in group]
        self._database.insert(ATTACHMENTS, list(map(msgspec.structs.astuple, rows)))
        # After the pack's row, or a removal would take them for those of a pack that is gone.
        self._database.insert(MEMBERS, [(row.parent, row.digest) for row in rows if not row.blob])
        return [None] * len(groups)


def _preference(row: AttachmentRow) -> tuple[bool, bool, str, str]:
    """What stands alone comes first, then a pack's member, so that the base of a delta is never read as a delta."""
    return bool(row.parent), bool(row.blob), row.blob, row.parent
