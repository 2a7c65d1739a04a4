"""Removal, and the figures that decide it.

Each statement works out anew what has expired, and a table goes only after those that are found through it. So a
trace that is written to meanwhile keeps what it still has, and a removal that was cut short is finished by the next.

Each replica runs a deletion's subqueries later, outside our session, and once for each part of the table. So they name
tables in full, and their sets hold hashes, which are several times cheaper than ids. Of two ids with one hash, both
stay while either must.
"""

import functools
from collections.abc import Callable

from triton_trace_collector.store import terms
from triton_trace_collector.store.clickhouse.database import Database, listed, literal
from triton_trace_collector.store.clickhouse.jobs import JobSums
from triton_trace_collector.store.clickhouse.schema import ATTACHMENTS, CHUNKS, JOB_COMPILES, TABLES, TRACES
from triton_trace_collector.store.records import Removed, Usage

# In a megabyte of memory: exact for tens of thousands, and within 0.1% beyond.
_DISTINCT = "uniqCombined64(20)"
_LAST_RECEIVED = "SELECT trace_id, max(received_us) AS last_us FROM traces GROUP BY trace_id"
_ORPHANS_AT_ONCE = 2000  # Keeper holds a deletion's text, and takes a megabyte
_Choice = Callable[[str], str]  # gives a condition on a column of trace ids


def remove_traces(database: Database, jobs: JobSums, before_us: int) -> Removed:
    database.catch_up_everywhere(TRACES, JOB_COMPILES)
    name, before, removed = f"`{database.address.database}`", literal(before_us), Removed()
    hashes = f"SELECT cityHash64(trace_id) AS hash FROM {name}.traces GROUP BY hash HAVING max(received_us) < {before}"
    recipes = f"SELECT cityHash64(left(recipe, 32)) FROM {name}.job_compiles"

    def old(column: str) -> str:
        return f"cityHash64({column}) IN ({hashes})"

    unused = f"{old('trace_id')} AND cityHash64(trace_id) NOT IN ({recipes} WHERE NOT {old('id')})"
    removed.traces = database.number(f"SELECT uniqExact(trace_id) FROM traces WHERE {unused}")
    if removed.traces:
        _remove_compiles(database, jobs, old, removed)
        # The compiles that are left are those that stay.
        _remove_spans(database, f"{old('trace_id')} AND cityHash64(trace_id) NOT IN ({recipes})", removed)
    while orphans := _orphans(database):
        chosen = functools.partial(_without_receipt, name, listed(orphans))
        _remove_compiles(database, jobs, chosen, removed)
        _remove_spans(database, chosen("trace_id"), removed)
        removed.traces += len(orphans)
    if removed.traces:
        database.run(f"DELETE FROM claims WHERE until_us < {before}")
        # Passes are drawn on reading, so a chunk need not have one among its terms.
        database.run(
            f"DELETE FROM operations WHERE received_us < {before}"
            f" AND (service NOT IN (SELECT service FROM {name}.chunks)"
            f" OR NOT startsWith(name, 'pass ') AND {literal(terms.operation(''))} || name"
            f" NOT IN (SELECT DISTINCT arrayJoin(terms) FROM {name}.chunks))"
        )
    return removed


def _remove_compiles(database: Database, jobs: JobSums, chosen: _Choice, tally: Removed) -> None:
    name = f"`{database.address.database}`"
    tally.compiles += database.number(f"SELECT uniqExact(id) FROM compiles WHERE {chosen('id')}")
    # These go first, or a replay that ends meanwhile would write the rows of its recipe's old compiles again.
    database.run(f"DELETE FROM facts WHERE startsWith(topic, 'user/') AND {chosen('trace_id')}")
    for table in ("compiles", "job_compiles"):
        database.run(f"DELETE FROM {table} WHERE {chosen('id')}")
    changed = f"SELECT DISTINCT job FROM {name}.lists WHERE list = '' AND job != '' AND {chosen('id')}"
    jobs.stamp(database.column(changed))
    database.run(f"DELETE FROM jobs WHERE job IN ({changed}) AND job NOT IN (SELECT job FROM {name}.job_compiles)")
    database.run(f"DELETE FROM lists WHERE {chosen('id')}")


def _remove_spans(database: Database, condition: str, tally: Removed) -> None:
    results = f"SELECT DISTINCT topic, trace_id FROM facts WHERE startsWith(topic, 'result/') AND {condition}"
    subjects = ((topic.removeprefix("result/"), trace_id) for topic, trace_id in database.select(results))
    tally.recipes += [subject for subject, trace_id in subjects if subject != trace_id]
    for table in ("facts", "chunks", "traces"):
        database.run(f"DELETE FROM {table} WHERE {condition}")


def _orphans(database: Database) -> set[str]:
    """Some traces that have rows but no receipt. A write that stalls across their removal inserts such rows."""
    held = (
        "SELECT id FROM compiles UNION ALL SELECT id FROM job_compiles UNION ALL SELECT id FROM lists WHERE list = ''"
        " UNION ALL SELECT trace_id FROM chunks UNION ALL SELECT trace_id FROM facts"
    )
    found = database.column(
        f"SELECT DISTINCT id FROM ({held}) WHERE cityHash64(id) NOT IN (SELECT cityHash64(trace_id) FROM traces)"
        f" LIMIT {_ORPHANS_AT_ONCE}"
    )
    if not found:
        return set()
    # The receipts may have been read before a write began, and its other rows after.
    database.catch_up(TRACES)
    return set(found) - set(database.column(f"SELECT trace_id FROM traces WHERE trace_id IN {listed(found)}"))


def _without_receipt(name: str, ids: str, column: str) -> str:
    return f"{column} IN {ids} AND {column} NOT IN (SELECT trace_id FROM {name}.traces WHERE trace_id IN {ids})"


def remove_attachments(database: Database, before_us: int) -> int:
    database.catch_up_everywhere(ATTACHMENTS, CHUNKS)
    name, before = f"`{database.address.database}`", literal(before_us)
    rows = f"{name}.attachments"
    needed = (
        f"SELECT cityHash64(arrayJoin(digests)) FROM {name}.chunks"
        f" UNION ALL SELECT cityHash64(digest) FROM {rows} WHERE touched_us >= {before}"
    )
    for _ in range(2):  # a delta's base may be a member of a pack
        needed = (
            f"SELECT arrayJoin([cityHash64(digest), cityHash64(parent)]) FROM {rows}"
            f" WHERE cityHash64(digest) IN ({needed})"
        )
    # A row's own time protects it even from a subquery that ran before the row arrived.
    stale = f"touched_us < {before}"
    unneeded = f"{stale} AND blob != '' AND cityHash64(digest) NOT IN ({needed})"
    count = database.number(f"SELECT uniqExact(digest) FROM {rows} WHERE {unneeded}")
    if count:
        database.run(f"DELETE FROM attachments WHERE {unneeded}")
    stored = f"SELECT cityHash64(digest) FROM {rows} WHERE blob != ''"
    strays = f"{stale} AND blob = '' AND parent != '' AND cityHash64(parent) NOT IN ({stored})"
    if database.number(f"SELECT count() FROM {rows} WHERE {strays}"):
        database.run(f"DELETE FROM members WHERE cityHash64(pack) NOT IN ({stored})")
        database.run(f"DELETE FROM attachments WHERE {strays}")
    pins = f"{stale} AND blob = '' AND parent = ''"
    if database.number(f"SELECT count() FROM {rows} WHERE {pins}"):
        database.run(f"DELETE FROM attachments WHERE {pins}")
    return count


def received_cutoff(database: Database, fraction: float) -> int:
    traces = database.number("SELECT uniqExact(trace_id) FROM traces")
    if not traces:
        return 0
    place = min(max(int(traces * fraction), 1), traces) - 1
    return database.number(f"SELECT last_us FROM ({_LAST_RECEIVED}) ORDER BY last_us LIMIT 1 OFFSET {place}") + 1


def usage(database: Database) -> Usage:
    # Deleted rows stay on disk until their part is merged. Counting them would make retention by size remove too much.
    live = dict(
        map(tuple, database.select(" UNION ALL ".join(f"SELECT '{t.name}', count() FROM {t.name}" for t in TABLES)))
    )
    parts = database.select(
        "SELECT table, sum(bytes_on_disk), sum(rows) FROM system.parts"
        f" WHERE active AND database = {literal(database.address.database)} GROUP BY table"
    )
    [(attachments, attachment_bytes)] = database.select(
        f"SELECT {_DISTINCT}(digest), sum(stored_bytes) FROM attachments FINAL WHERE blob != ''"
    )
    return Usage(
        traces=database.number(f"SELECT {_DISTINCT}(trace_id) FROM traces"),
        compiles=database.number("SELECT count() FROM compiles FINAL"),
        attachments=attachments,
        index_bytes=sum(size * live.get(table, 0) // max(rows, 1) for table, size, rows in parts),
        attachment_bytes=attachment_bytes,
    )
