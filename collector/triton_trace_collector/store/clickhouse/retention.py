"""Retention in ClickHouse: deleting old traces and unused attachments, and measuring the index.

Each statement works out anew what has expired, and a table goes only after those that are found through it. So a
trace that is written to meanwhile keeps what it still has, and a removal that was cut short is finished by the next.

Each replica runs a deletion's subqueries later, outside our session, and once for each part of the table. So they name
tables in full, and their sets hold hashes, which are several times cheaper than ids. Of two ids with one hash, both
stay while either must. They have no UNION, which ClickHouse 25.8 cannot run inside a deletion.
"""

import functools
from collections.abc import Callable

from triton_trace_collector.store.clickhouse import schema
from triton_trace_collector.store.clickhouse.database import Database, listed, literal
from triton_trace_collector.store.clickhouse.jobs import JobSums
from triton_trace_collector.store.otlp import terms
from triton_trace_collector.store.records import Removed, Usage

# In a megabyte of memory: exact for tens of thousands, and within 0.1% beyond.
_DISTINCT = "uniqCombined64(20)"
_LAST_RECEIVED = "SELECT trace_id, max(received_us) AS last_us FROM traces GROUP BY trace_id"
_ORPHANS_AT_ONCE = 2000  # Keeper holds a deletion's text, and takes a megabyte
_PIN = "blob = '' AND parent = ''"
_UNANSWERED_PIN_US = 30 * 86_400_000_000  # how long a pin waits for its row, after its time is up
_TraceCondition = Callable[[str], str]  # gives a condition on a column of trace ids


def remove_traces(database: Database, jobs: JobSums, before_us: int) -> Removed:
    database.catch_up_everywhere(schema.TRACES, schema.JOB_COMPILES)
    name, before, removed = _quoted_name(database), literal(before_us), Removed()
    old, unused = functools.partial(_is_old, name, before_us), _is_unused(name, before_us)
    removed.traces = database.number(f"SELECT uniqExact(trace_id) FROM traces WHERE {unused}")
    if removed.traces:
        _remove_compiles(database, jobs, old, removed)
        # The compiles that are left are those that stay.
        _remove_spans(
            database, f"{old('trace_id')} AND cityHash64(trace_id) NOT IN ({_recipe_hashes_sql(name)})", removed
        )
    while orphans := _orphans(database):
        chosen = functools.partial(_without_receipt, name, listed(orphans))
        _remove_compiles(database, jobs, chosen, removed)
        _remove_spans(database, chosen("trace_id"), removed)
        removed.traces += len(orphans)
    if removed.traces:
        database.delete(schema.CLAIMS, f"until_us < {before}")
        # Passes are drawn on reading, so a chunk need not have one among its terms.
        database.delete(
            schema.OPERATIONS,
            f"received_us < {before}"
            f" AND (service NOT IN (SELECT service FROM {name}.chunks)"
            f" OR NOT startsWith(name, 'pass ') AND {literal(terms.operation(''))} || name"
            f" NOT IN (SELECT DISTINCT arrayJoin(terms) FROM {name}.chunks))",
        )
    return removed


def _quoted_name(database: Database) -> str:
    return f"`{database.address.database}`"


def _is_old(name: str, before_us: int, column: str) -> str:
    return (
        f"cityHash64({column}) IN (SELECT cityHash64(trace_id) AS hash FROM {name}.traces"
        f" GROUP BY hash HAVING max(received_us) < {literal(before_us)})"
    )


def _is_unused(name: str, before_us: int) -> str:
    """Return an SQL condition on `trace_id`: the trace is old, and is not that of a newer compile's recipe."""
    used = f"{_recipe_hashes_sql(name)} WHERE NOT {_is_old(name, before_us, 'id')}"
    return f"{_is_old(name, before_us, 'trace_id')} AND cityHash64(trace_id) NOT IN ({used})"


def _recipe_hashes_sql(name: str) -> str:
    return f"SELECT cityHash64(left(recipe, 32)) FROM {name}.job_compiles"


def _remove_compiles(database: Database, jobs: JobSums, chosen: _TraceCondition, tally: Removed) -> None:
    name = _quoted_name(database)
    tally.compiles += database.number(f"SELECT uniqExact(id) FROM compiles WHERE {chosen('id')}")
    # These go first, or a replay that ends meanwhile would write the rows of its recipe's old compiles again.
    database.delete(schema.FACTS, f"startsWith(topic, 'user/') AND {chosen('trace_id')}")
    for table in (schema.COMPILES, schema.JOB_COMPILES):
        database.delete(table, chosen("id"))
    changed = f"SELECT DISTINCT job FROM {name}.lists WHERE list = '' AND job != '' AND {chosen('id')}"
    jobs.stamp(database.column(changed))
    database.delete(schema.JOBS, f"job IN ({changed}) AND job NOT IN (SELECT job FROM {name}.job_compiles)")
    database.delete(schema.LISTS, chosen("id"))


def _remove_spans(database: Database, condition: str, tally: Removed) -> None:
    results = f"SELECT DISTINCT topic, trace_id FROM facts WHERE startsWith(topic, 'result/') AND {condition}"
    subjects = ((topic.removeprefix("result/"), trace_id) for topic, trace_id in database.select(results))
    tally.recipes += [subject for subject, trace_id in subjects if subject != trace_id]
    for table in (schema.FACTS, schema.CHUNKS, schema.TRACES):
        database.delete(table, condition)


def _orphans(database: Database) -> set[str]:
    """Return some traces that have rows but no receipt. A write that stalls across their removal leaves those."""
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
    database.catch_up(schema.TRACES)
    return set(found) - set(database.column(f"SELECT trace_id FROM traces WHERE trace_id IN {listed(found)}"))


def _without_receipt(name: str, ids: str, column: str) -> str:
    return f"{column} IN {ids} AND {column} NOT IN (SELECT trace_id FROM {name}.traces WHERE trace_id IN {ids})"


def remove_attachments(database: Database, before_us: int) -> int:
    database.catch_up_everywhere(schema.ATTACHMENTS, schema.CHUNKS)
    name = _quoted_name(database)
    rows, stale = f"{name}.attachments", f"touched_us < {literal(before_us)}"
    # Pins go first: once its row is gone, a pin would look as if it were still waiting for it.
    waiting = (
        f"SELECT cityHash64(digest) AS hash FROM {rows} GROUP BY hash"
        f" HAVING maxIf(touched_us, {_PIN}) > maxIf(touched_us, blob != '')"
    )
    abandoned = f"touched_us < {literal(before_us - _UNANSWERED_PIN_US)}"
    pins = f"{stale} AND {_PIN} AND ({abandoned} OR cityHash64(digest) NOT IN ({waiting}))"
    if database.number(f"SELECT count() FROM {rows} WHERE {pins}"):
        database.delete(schema.ATTACHMENTS, pins)
    unneeded = _is_unneeded(name, before_us)
    count = database.number(f"SELECT uniqExact(digest) FROM {rows} WHERE {unneeded}")
    if count:
        database.delete(schema.ATTACHMENTS, unneeded)
    stored = f"SELECT cityHash64(digest) FROM {rows} WHERE blob != ''"
    strays = f"{stale} AND blob = '' AND parent != '' AND cityHash64(parent) NOT IN ({stored})"
    if database.number(f"SELECT count() FROM {rows} WHERE {strays}"):
        database.delete(schema.MEMBERS, f"cityHash64(pack) NOT IN ({stored})")
        database.delete(schema.ATTACHMENTS, strays)
    return count


def _is_unneeded(name: str, before_us: int, kept_chunks: str = "true") -> str:
    """Return an SQL condition on `attachments`: no kept chunk, recent upload or needed attachment uses it."""
    rows, before = f"{name}.attachments", literal(before_us)
    needed = (
        f"cityHash64(digest) IN (SELECT cityHash64(arrayJoin(digests)) FROM {name}.chunks WHERE {kept_chunks})"
        f" OR cityHash64(digest) IN (SELECT cityHash64(digest) FROM {rows} WHERE touched_us >= {before})"
    )
    for _ in range(2):  # a delta's base may be a member of a pack
        with_parents = f"SELECT arrayJoin([cityHash64(digest), cityHash64(parent)]) FROM {rows} WHERE {needed}"
        needed = f"cityHash64(digest) IN ({with_parents})"
    # A row's own time protects it even from a subquery that ran before the row arrived.
    return f"touched_us < {before} AND blob != '' AND NOT {needed}"


def removable(database: Database, before_us: int, unused_before_us: int) -> Usage:
    """Count what `remove_traces` and then `remove_attachments` would remove."""
    database.catch_up(schema.TRACES, schema.JOB_COMPILES, schema.COMPILES, schema.CHUNKS, schema.ATTACHMENTS)
    name = _quoted_name(database)
    unused = _is_unused(name, before_us)
    unneeded = _is_unneeded(name, unused_before_us, f"NOT ({unused})")
    [(attachments, attachment_bytes)] = database.select(
        f"SELECT uniqExact(digest), sum(stored_bytes) FROM attachments FINAL WHERE {unneeded}"
    )
    return Usage(
        traces=database.number(f"SELECT uniqExact(trace_id) FROM traces WHERE {unused}"),
        compiles=database.number(f"SELECT uniqExact(id) FROM compiles WHERE {_is_old(name, before_us, 'id')}"),
        attachments=attachments,
        index_bytes=0,
        attachment_bytes=attachment_bytes,
    )


def received_cutoff(database: Database, fraction: float) -> int:
    traces = database.number("SELECT uniqExact(trace_id) FROM traces")
    if not traces:
        return 0
    place = min(max(int(traces * fraction), 1), traces) - 1
    return database.number(f"SELECT last_us FROM ({_LAST_RECEIVED}) ORDER BY last_us LIMIT 1 OFFSET {place}") + 1


def usage(database: Database) -> Usage:
    # Deleted rows stay on disk until their part is merged. Counting them would make retention by size remove too much.
    counts = database.select(" UNION ALL ".join(f"SELECT '{t.name}', count() FROM {t.name}" for t in schema.TABLES))
    live = dict(map(tuple, counts))
    # Every account may read system.tables, while system.parts takes a grant.
    sizes = database.select(
        "SELECT name, total_bytes, total_rows FROM system.tables"
        f" WHERE database = {literal(database.address.database)} AND name IN {listed(live)}"
    )
    [(attachments, attachment_bytes)] = database.select(
        f"SELECT {_DISTINCT}(digest), sum(stored_bytes) FROM attachments FINAL WHERE blob != ''"
    )
    return Usage(
        traces=database.number(f"SELECT {_DISTINCT}(trace_id) FROM traces"),
        compiles=database.number("SELECT count() FROM compiles FINAL"),
        attachments=attachments,
        index_bytes=sum(size * live[table] // max(rows, 1) for table, size, rows in sizes),
        attachment_bytes=attachment_bytes,
    )
