"""Where each attachment is. Collectors that store one at the same moment may leave several rows for its digest."""

from collections.abc import Collection

import msgspec

from triton_trace_collector.store.clickhouse.batcher import Batcher
from triton_trace_collector.store.clickhouse.database import Database, in_lists
from triton_trace_collector.store.clickhouse.schema import ATTACHMENTS
from triton_trace_collector.store.records import AttachmentRow

# Content that stands alone comes first, then a pack's member, so that the base of a delta is never read as a delta.
_PREFERENCE = "parent != '', blob != '', blob, parent"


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
        self._database.catch_up(ATTACHMENTS)
        rows = [row for row in self._select("digest", digests) if row.touched_us < now_us]
        parents = self._select("digest", {row.parent for row in rows if row.parent})
        members = self._select("parent", {row.digest for row in [*rows, *parents]}, " AND blob = ''")
        self.add([*parents, *members, *(msgspec.structs.replace(row, touched_us=now_us) for row in rows)])

    def _chosen(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        found: dict[str, AttachmentRow] = {}
        for row in self._select("digest", digests, f" ORDER BY {_PREFERENCE}"):
            chosen = found.setdefault(row.digest, row)
            chosen.touched_us = max(chosen.touched_us, row.touched_us)
        return found

    def _select(self, column: str, values: Collection[str], rest: str = "") -> list[AttachmentRow]:
        sql = f"SELECT {', '.join(ATTACHMENTS.columns)} FROM attachments FINAL WHERE {column} IN "
        return [
            AttachmentRow(*row) for wanted in in_lists(values) for row in self._database.select(sql + wanted + rest)
        ]

    def _insert(self, groups: list[Collection[AttachmentRow]]) -> list[None]:
        self._database.insert(ATTACHMENTS, [msgspec.structs.astuple(row) for rows in groups for row in rows])
        return [None] * len(groups)
