"""The index's tables. A release that changes them appends a migration, and never edits an earlier one.

On a nearly full disk a migration has to wait, so the index must also work in each earlier format.
"""

import contextlib
import sqlite3

from triton_trace_collector.store.row_formats import pack
from triton_trace_collector.store.sqlite.database import Migration

LISTED_KINDS = "kind IN ('autotune', 'mark', 'drop')"  # a query must repeat this for SQLite to use the index

# The spans of nearly every chunk start close together. The others are indexed apart, so that a search for an earlier
# time need not look at all that came since.
WIDE_US = 60_000_000
IS_WIDE = f"last_start_us - first_start_us > {WIDE_US}"

_COUNT_ROW = """
    INSERT INTO job_ranks SELECT {0}.job, ifnull({0}.rank, -1), {1}1, {1}{0}.alarm, {1}{0}.duration_us, {0}.start_us,
        {0}.start_us + {0}.duration_us WHERE {0}.job IS NOT NULL
    ON CONFLICT (job, rank) DO UPDATE SET compiles = compiles + excluded.compiles, failed = failed + excluded.failed,
        duration_us = duration_us + excluded.duration_us, start_us = min(start_us, excluded.start_us),
        end_us = max(end_us, excluded.end_us);
"""
_ADD_ROW, _SUBTRACT_ROW = _COUNT_ROW.format("new", "+"), _COUNT_ROW.format("old", "-")

_FORMAT_1 = [
    # Envelopes and shapes (sets of terms) are addressed by a hash of their content, so a write never looks one up.
    "CREATE TABLE envelopes (id INTEGER PRIMARY KEY, earliest_us INTEGER, latest_us INTEGER, data BLOB NOT NULL)",
    "CREATE TABLE shapes (id INTEGER PRIMARY KEY)",
    "CREATE TABLE terms (term TEXT, shape INTEGER, PRIMARY KEY (term, shape)) WITHOUT ROWID",
    """CREATE TABLE chunks (
        id INTEGER PRIMARY KEY AUTOINCREMENT, trace_id BLOB NOT NULL, key INTEGER NOT NULL, envelope INTEGER NOT NULL,
        shape INTEGER NOT NULL, first_start_us INTEGER NOT NULL, last_start_us INTEGER NOT NULL,
        longest_us INTEGER NOT NULL, received_us INTEGER NOT NULL, refs BLOB NOT NULL, data BLOB NOT NULL,
        UNIQUE (trace_id, key))""",
    "CREATE INDEX chunks_by_time ON chunks (last_start_us, shape, envelope, longest_us, first_start_us)",
    "CREATE INDEX chunks_by_shape ON chunks (shape, last_start_us)",
    f"CREATE INDEX chunks_wide ON chunks (last_start_us, first_start_us) WHERE {IS_WIDE}",
    "CREATE TABLE operations (service TEXT, name TEXT, kind INTEGER, PRIMARY KEY (service, name, kind)) WITHOUT ROWID",
    """CREATE TABLE facts (
        kind TEXT NOT NULL, subject TEXT NOT NULL, slot TEXT NOT NULL, version INTEGER NOT NULL,
        trace_id TEXT NOT NULL, received_us INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (subject, kind, slot))""",
    f"CREATE INDEX facts_listed ON facts (kind) WHERE {LISTED_KINDS}",
    """CREATE TABLE compiles (
        id TEXT NOT NULL UNIQUE, start_us INTEGER NOT NULL, job TEXT, kernel TEXT NOT NULL, rank INTEGER,
        status TEXT NOT NULL, cache TEXT, target TEXT, hash TEXT, passes_state TEXT NOT NULL, recipe TEXT,
        build TEXT NOT NULL, urgency INTEGER NOT NULL, alarm INTEGER NOT NULL, duration_us INTEGER NOT NULL,
        data BLOB NOT NULL)""",
    "CREATE INDEX compiles_by_time ON compiles (start_us, id, rank, kernel)",
    "CREATE INDEX compiles_by_job ON compiles (job, start_us, id, rank, kernel)",
    "CREATE INDEX compiles_by_kernel ON compiles (kernel, start_us)",
    "CREATE INDEX compiles_by_hash ON compiles (hash, start_us)",
    "CREATE INDEX compiles_not_ok ON compiles (status, start_us) WHERE status != 'ok'",
    "CREATE INDEX compiles_not_verified ON compiles (passes_state, start_us) WHERE passes_state != 'verified'",
    """CREATE TABLE job_ranks (
        job TEXT, rank INTEGER, compiles INTEGER, failed INTEGER, duration_us INTEGER, start_us INTEGER,
        end_us INTEGER, PRIMARY KEY (job, rank)) WITHOUT ROWID""",
    f"CREATE TRIGGER compile_added AFTER INSERT ON compiles BEGIN {_ADD_ROW} END",
    f"CREATE TRIGGER compile_removed AFTER DELETE ON compiles BEGIN {_SUBTRACT_ROW} END",
    f"""CREATE TRIGGER compile_changed AFTER UPDATE OF job, rank, alarm, duration_us, start_us ON compiles
        BEGIN {_SUBTRACT_ROW} {_ADD_ROW} END""",
    "CREATE TABLE leases (recipe TEXT PRIMARY KEY, worker TEXT NOT NULL, until_us INTEGER NOT NULL) WITHOUT ROWID",
    """CREATE TABLE attachments (
        digest BLOB, parent BLOB, blob TEXT NOT NULL, stored_bytes INTEGER NOT NULL, touched_us INTEGER NOT NULL,
        PRIMARY KEY (digest, parent)) WITHOUT ROWID""",
]

_ADD_PACKED = "INSERT INTO job_compiles SELECT new.job, new.start_us, new.id, pack(new.data) WHERE new.job IS NOT NULL;"
_REMOVE_PACKED = "DELETE FROM job_compiles WHERE job = old.job AND start_us = old.start_us AND id = old.id;"


def _pack_stored_rows(connection: sqlite3.Connection) -> None:
    # Not in one statement: SQLite would turn Ctrl-C during `pack` into an error of its own.
    sql = "SELECT job, start_us, id, data FROM compiles INDEXED BY compiles_by_job WHERE job IS NOT NULL"
    with contextlib.closing(connection.execute(sql)) as rows:
        packed = ((*key, pack(data)) for *key, data in rows)
        connection.executemany("INSERT INTO job_compiles VALUES (?, ?, ?, ?)", packed)


# Format 1's writers lack `pack`, so one that is still running fails instead of leaving rows out.
_FORMAT_2: Migration = [
    # A packed copy of each row, in the order in which a job is read.
    """CREATE TABLE job_compiles (
        job TEXT, start_us INTEGER, id TEXT, data BLOB NOT NULL, PRIMARY KEY (job, start_us, id)) WITHOUT ROWID""",
    _pack_stored_rows,
    f"CREATE TRIGGER packed_added AFTER INSERT ON compiles BEGIN {_ADD_PACKED} END",
    f"CREATE TRIGGER packed_removed AFTER DELETE ON compiles BEGIN {_REMOVE_PACKED} END",
    f"CREATE TRIGGER packed_changed AFTER UPDATE ON compiles BEGIN {_REMOVE_PACKED} {_ADD_PACKED} END",
]

MIGRATIONS: list[Migration] = [_FORMAT_1, _FORMAT_2]
PACKED_SINCE = MIGRATIONS.index(_FORMAT_2) + 1
