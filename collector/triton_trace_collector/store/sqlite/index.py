"""The index, in SQLite."""

import functools
import sqlite3
from collections.abc import Collection, Generator

from triton_trace_collector.store.facts.fold import refold
from triton_trace_collector.store.interfaces import AttachmentTable, CompileTable
from triton_trace_collector.store.records import (
    AttachmentRow,
    Batch,
    Change,
    ChunkQuery,
    Fact,
    FactKind,
    Removed,
    Usage,
)
from triton_trace_collector.store.sqlite import chunks, compiles, removal, schema
from triton_trace_collector.store.sqlite.database import Database, select_in

_FOREVER_US = 2**63 - 1


class SqliteIndex:
    def __init__(self, path: str, for_pruning: bool = False) -> None:
        self._database = Database(path, schema.MIGRATIONS, _add_functions, for_pruning)
        self.compiles: CompileTable = compiles.SqliteCompiles(self._database)
        self.attachments: AttachmentTable = SqliteAttachments(self._database)

    def write(self, batch: Batch) -> list[Change]:
        received_us = batch.received_us
        facts = [(f.kind, f.subject, f.slot, f.version, f.trace_id, received_us, f.data) for f in batch.facts]
        with self._database.writing() as connection:
            chunks.write(connection, batch)
            connection.executemany(
                """INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT (subject, kind, slot) DO UPDATE
                SET version = excluded.version, trace_id = excluded.trace_id, received_us = excluded.received_us,
                    data = excluded.data WHERE excluded.version > version""",
                facts,
            )
            return compiles.write(connection, refold(batch.facts, functools.partial(_facts, connection)))

    def facts(self, kind: FactKind, subjects: Collection[str] | None) -> list[Fact]:
        with self._database.reading() as connection:
            return _facts(connection, kind, subjects)

    def chunks(self, trace_ids: Collection[str]) -> list[tuple[str, bytes, bytes]]:
        with self._database.reading() as connection:
            return chunks.read(connection, trace_ids)

    def find_traces(self, query: ChunkQuery) -> Generator[str, None, None]:
        with self._database.reading() as connection:
            yield from chunks.find(connection, query)

    def operations(self) -> list[tuple[str, str, int]]:
        return self._database.query("SELECT service, name, kind FROM operations")

    def claim(self, recipe_ids: list[str], worker: str, now_us: int, until_us: int) -> str | None:
        sql = """INSERT INTO leases VALUES (?, ?, ?) ON CONFLICT (recipe) DO UPDATE
            SET worker = excluded.worker, until_us = excluded.until_us
            WHERE worker = excluded.worker OR until_us <= ?"""
        with self._database.writing() as connection:
            for recipe in recipe_ids:
                if connection.execute(sql, [recipe, worker, until_us, now_us]).rowcount:
                    return recipe
        return None

    def remove_traces(self, before_us: int) -> Removed:
        return removal.remove_traces(self._database, before_us)

    def remove_attachments(self, before_us: int) -> int:
        return removal.remove_attachments(self._database, before_us)

    def removable(self, before_us: int, unused_before_us: int) -> Usage:
        return removal.removable(self._database, before_us, unused_before_us)

    def received_cutoff(self, fraction: float) -> int:
        return removal.received_cutoff(self._database, fraction)

    def usage(self) -> Usage:
        ((traces, rows, attachments, attachment_bytes),) = self._database.query(
            """SELECT (SELECT count(DISTINCT trace_id) FROM chunks), (SELECT total(compiles) FROM job_ranks)
                + (SELECT count(*) FROM compiles WHERE job IS NULL), count(*), total(stored_bytes)
            FROM attachments WHERE blob != ''"""
        )
        return Usage(
            traces=traces,
            compiles=int(rows),
            attachments=attachments,
            index_bytes=self._database.used_bytes(),
            attachment_bytes=int(attachment_bytes),
        )

    def setting(self, name: str) -> bytes | None:
        rows = self._database.query("SELECT data FROM facts WHERE subject = ? AND kind = 'setting'", [name])
        return bytes(rows[0][0]) if rows else None

    def set_setting(self, name: str, value: bytes) -> None:
        # A fact that never expires. A table of its own would need a migration, for which a full disk has no room.
        sql = """INSERT INTO facts VALUES ('setting', ?, '', 0, '', ?, ?)
            ON CONFLICT (subject, kind, slot) DO UPDATE SET data = excluded.data"""
        with self._database.writing() as connection:
            connection.execute(sql, [name, _FOREVER_US, value])

    def close(self) -> None:
        self._database.close()


class SqliteAttachments:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, digests: Collection[str]) -> dict[str, AttachmentRow]:
        # Of a digest's rows the last wins, and a delta's come first: following parents then always ends.
        sql = "SELECT * FROM attachments WHERE digest IN ({}) ORDER BY blob = '' OR parent = x'', parent DESC"
        with self._database.reading() as connection:
            rows = select_in(connection, sql, [bytes.fromhex(digest) for digest in digests])
        return {
            digest.hex(): AttachmentRow(digest.hex(), blob, parent.hex(), size, touched_us)
            for digest, parent, blob, size, touched_us in rows
        }

    def known(self, digests: Collection[str]) -> set[str]:
        return set(self.find(digests))

    def add(self, rows: Collection[AttachmentRow]) -> None:
        sql = """INSERT INTO attachments VALUES (?, ?, ?, ?, ?)
            ON CONFLICT (digest, parent) DO UPDATE SET touched_us = max(touched_us, excluded.touched_us)"""
        values = [
            (bytes.fromhex(r.digest), bytes.fromhex(r.parent), r.blob, r.stored_bytes, r.touched_us) for r in rows
        ]
        with self._database.writing() as connection:
            connection.executemany(sql, values)

    def touch(self, digests: Collection[str], now_us: int) -> None:
        sql = "UPDATE attachments SET touched_us = max(touched_us, ?) WHERE digest IN ({})"
        with self._database.writing() as connection:
            select_in(connection, sql, [bytes.fromhex(digest) for digest in digests], now_us)


def _add_functions(connection: sqlite3.Connection) -> None:
    chunks.add_functions(connection)
    compiles.add_functions(connection)


def _facts(connection: sqlite3.Connection, kind: FactKind, subjects: Collection[str] | None) -> list[Fact]:
    select = "SELECT subject, slot, version, trace_id, data FROM facts WHERE kind = ?"
    if subjects is not None:
        rows = select_in(connection, select + " AND subject IN ({})", subjects, kind)
    elif repr(kind) in schema.LISTED_KINDS:
        rows = connection.execute(f"{select} AND {schema.LISTED_KINDS}", [kind]).fetchall()
    else:
        rows = connection.execute(select, [kind]).fetchall()
    return [Fact(kind, *row) for row in rows]
