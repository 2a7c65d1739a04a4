"""Retention in SQLite. Long scans run on a reader; each short write checks again what may have changed since."""

import itertools
import sqlite3
from collections.abc import Container, Iterable, Iterator

from triton_trace_collector.store.records import Removed, Usage
from triton_trace_collector.store.sqlite.database import Database, select_in

_Unused = tuple[bytes, bytes, bool, int]  # digest, parent, whether it is a member of a pack, stored bytes
_STEP = 2000
_LOG_BYTES_PER_TRACE = 128 << 10  # each is in some twenty indexes
_DIGEST_BYTES = 32


def remove_traces(database: Database, before_us: int) -> Removed:
    removed = Removed()
    with database.scratch() as scan:
        traces = iter(_old_traces(scan, before_us))
    while step := list(itertools.islice(traces, database.step(_STEP, _LOG_BYTES_PER_TRACE))):
        with database.writing() as connection:
            for trace_id, facts, recipe in step:
                if _is_kept(connection, trace_id, recipe, before_us):
                    continue
                chunks = connection.execute("DELETE FROM chunks WHERE trace_id = ?", [bytes.fromhex(trace_id)])
                removed.traces += chunks.rowcount > 0
                removed.compiles += connection.execute("DELETE FROM compiles WHERE id = ?", [trace_id]).rowcount
                # Another trace may have taken over a slot, or its rowid, since the scan.
                owned = [(int(fact), trace_id) for fact in facts.split(",")] if facts else []
                connection.executemany("DELETE FROM facts WHERE rowid = ? AND trace_id = ?", owned)
                if recipe:
                    removed.recipes.append(recipe)
        if len(step) < _STEP:  # the disk is nearly full, or this was the last step
            database.reclaim()
    with database.writing() as connection:
        connection.execute("DELETE FROM leases WHERE until_us < ?", [before_us])
        if removed.traces:
            _remove_leftovers(connection)
    database.reclaim()
    return removed


def removable(database: Database, before_us: int, unused_before_us: int) -> Usage:
    with database.scratch() as scan:
        gone: set[str] = set()
        for trace_id, _, recipe in _old_traces(scan, before_us):
            if not _is_kept(scan, trace_id, recipe, before_us, gone):
                gone.add(trace_id)
        ids = [bytes.fromhex(trace_id) for trace_id in gone]
        sizes = [size for _, _, is_member, size in _unused(scan, unused_before_us, set(ids))[0] if not is_member]
        return Usage(
            traces=len(select_in(scan, "SELECT DISTINCT trace_id FROM chunks WHERE trace_id IN ({})", ids)),
            compiles=len(select_in(scan, "SELECT 1 FROM compiles WHERE id IN ({})", gone)),
            attachments=len(sizes),
            index_bytes=0,
            attachment_bytes=sum(sizes),
        )


def received_cutoff(database: Database, fraction: float) -> int:
    """Return the receive time below which this fraction of the chunks lies. Chunks follow size closely."""
    ((count,),) = database.query("SELECT count(*) FROM chunks")
    place = min(int(count * fraction), count - 1)
    rows = database.query("SELECT trace_id FROM chunks ORDER BY received_us LIMIT 1 OFFSET ?", [place])
    if not rows:
        return 0
    sql = """SELECT max(received_us) FROM (SELECT received_us FROM chunks WHERE trace_id = ?
        UNION ALL SELECT received_us FROM facts WHERE subject = ? AND kind = 'compile')"""
    return int(database.query(sql, [rows[0][0], rows[0][0].hex()])[0][0]) + 1


def remove_attachments(database: Database, before_us: int) -> int:
    removed = 0
    with database.scratch() as scan:
        unused, last_chunk = _unused(scan, before_us)
    if unused:
        # An attachment goes in one transaction with all that depends on it, so that no row ever lacks its parent.
        with database.writing() as connection:
            removed = _remove_unused(connection, unused, last_chunk, before_us)
        database.reclaim()
    return removed


def _old_traces(scan: sqlite3.Connection, before_us: int) -> list[tuple[str, str | None, str | None]]:
    """Return each trace with an old chunk or fact: its id, those facts' rowids, and its recipe if it has one."""
    # Recipes come last, once the compiles that used them are gone.
    sql = """SELECT trace_id, group_concat(fact), max(recipe) FROM (
            SELECT lower(hex(trace_id)) AS trace_id, NULL AS fact, NULL AS recipe
            FROM chunks WHERE received_us < :before
            UNION ALL SELECT trace_id, rowid, CASE WHEN kind = 'result' AND subject != trace_id THEN subject END
            FROM facts WHERE received_us < :before
        ) GROUP BY 1 ORDER BY 3"""
    return scan.execute(sql, {"before": before_us}).fetchall()


def _unused(scan: sqlite3.Connection, before_us: int, gone: Container[bytes] = ()) -> tuple[list[_Unused], int]:
    """Return the attachments that nothing needs once the traces in `gone` are removed, and the last chunk's id."""
    scan.execute("CREATE TEMP TABLE needed (digest BLOB PRIMARY KEY) WITHOUT ROWID")
    scan.execute("BEGIN")
    (last_chunk,) = scan.execute("SELECT ifnull(max(id), 0) FROM chunks").fetchone()
    chunks = scan.execute("SELECT trace_id, refs FROM chunks WHERE refs != x''")
    marks = ((digest,) for digest in _digests((refs,) for trace_id, refs in chunks if trace_id not in gone))
    scan.executemany("INSERT OR IGNORE INTO needed VALUES (?)", marks)
    scan.execute("INSERT OR IGNORE INTO needed SELECT digest FROM attachments WHERE touched_us >= ?", [before_us])
    for _ in range(2):  # a delta's base may be a member of a pack
        scan.execute("INSERT OR IGNORE INTO needed SELECT parent FROM attachments WHERE digest IN needed")
    unused = scan.execute(
        """SELECT digest, parent, blob = '', stored_bytes FROM attachments
        WHERE digest NOT IN needed AND NOT (blob = '' AND parent IN needed)"""
    ).fetchall()
    scan.execute("COMMIT")
    return unused, last_chunk


def _remove_unused(connection: sqlite3.Connection, unused: list[_Unused], last_chunk: int, before_us: int) -> int:
    wanted = set(_digests(connection.execute("SELECT refs FROM chunks WHERE id > ?", [last_chunk])))
    touched = connection.execute("SELECT digest FROM attachments WHERE touched_us >= ?", [before_us])
    wanted.update(digest for (digest,) in touched)
    for _ in range(2):
        parents = select_in(connection, "SELECT parent FROM attachments WHERE digest IN ({})", wanted)
        wanted.update(parent for (parent,) in parents)
    wanted.discard(b"")
    gone = [row for row in unused if row[0] not in wanted and not (row[2] and row[1] in wanted)]
    connection.executemany("DELETE FROM attachments WHERE digest = ? AND parent = ?", [row[:2] for row in gone])
    return sum(not is_member for _, _, is_member, _ in gone)


def _digests(rows: Iterable[tuple[bytes]]) -> Iterator[bytes]:
    for (references,) in rows:
        for start in range(0, len(references), _DIGEST_BYTES):
            yield references[start : start + _DIGEST_BYTES]


def _is_kept(
    connection: sqlite3.Connection, trace_id: str, recipe: str | None, before_us: int, gone: Container[str] = ()
) -> bool:
    """Return whether a trace must stay: it has newer data, or is the recipe of a compile that stays."""
    sql = """SELECT EXISTS (SELECT 1 FROM chunks WHERE trace_id = :raw AND received_us >= :before)
        OR EXISTS (SELECT 1 FROM facts WHERE subject = :id AND kind = 'compile' AND received_us >= :before)"""
    if connection.execute(sql, {"raw": bytes.fromhex(trace_id), "id": trace_id, "before": before_us}).fetchone()[0]:
        return True
    users = connection.execute("SELECT trace_id FROM facts WHERE subject = ? AND kind = 'user'", [recipe]).fetchall()
    return any(user not in gone for (user,) in users)


def _remove_leftovers(connection: sqlite3.Connection) -> None:
    for statement in [
        "DELETE FROM envelopes WHERE id NOT IN (SELECT DISTINCT envelope FROM chunks)",
        "DELETE FROM shapes WHERE NOT EXISTS (SELECT 1 FROM chunks WHERE shape = shapes.id)",
        "DELETE FROM terms WHERE shape NOT IN shapes",
        """DELETE FROM operations WHERE NOT EXISTS (SELECT 1 FROM terms WHERE term = 'service=' || service)
            OR name NOT GLOB 'pass *' AND NOT EXISTS (SELECT 1 FROM terms WHERE term = 'operation=' || name)""",
        "DELETE FROM job_ranks WHERE compiles = 0",
        """UPDATE job_ranks SET start_us = max(start_us,
            (SELECT min(start_us) FROM compiles INDEXED BY compiles_by_job WHERE job = job_ranks.job))""",
    ]:
        connection.execute(statement)
