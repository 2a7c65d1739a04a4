"""Removal, and the figures that decide it.

Each statement works out anew what has expired, and a table goes only after those that are found through it. So a
trace that is written to meanwhile keeps what it still has, and a removal that was cut short is finished by the next.
"""

from triton_trace_collector.store import terms
from triton_trace_collector.store.clickhouse.database import Database, literal
from triton_trace_collector.store.clickhouse.jobs import JobSums
from triton_trace_collector.store.clickhouse.schema import ATTACHMENTS, CHUNKS, JOB_COMPILES, TABLES, TRACES
from triton_trace_collector.store.records import Removed, Usage

# In a megabyte of memory: exact for tens of thousands, and within 0.1% beyond.
_DISTINCT = "uniqCombined64(20)"
_LAST_RECEIVED = "SELECT trace_id, max(received_us) AS last_us FROM traces GROUP BY trace_id"


def remove_traces(database: Database, jobs: JobSums, before_us: int) -> Removed:
    database.catch_up(TRACES, JOB_COMPILES)
    name, before = f"`{database.address.database}`", literal(before_us)
    # Tables are named in full: the server runs a deletion's subqueries later, outside our session.
    old = f"SELECT trace_id FROM {name}.traces GROUP BY trace_id HAVING max(received_us) < {before}"
    in_use = f"SELECT left(recipe, 32) FROM {name}.job_compiles WHERE id NOT IN ({old})"
    expired = f"SELECT trace_id FROM ({old}) WHERE trace_id NOT IN ({in_use})"
    removed = Removed(traces=database.number(f"SELECT count() FROM ({expired})"))
    if not removed.traces:
        return removed
    removed.compiles = database.number(f"SELECT uniqExact(id) FROM compiles WHERE id IN ({expired})")
    results = (
        f"SELECT DISTINCT topic, trace_id FROM facts WHERE startsWith(topic, 'result/') AND trace_id IN ({expired})"
    )
    subjects = ((topic.removeprefix("result/"), trace_id) for topic, trace_id in database.select(results))
    removed.recipes = [subject for subject, trace_id in subjects if subject != trace_id]
    # These go first, or a replay that ends meanwhile would write the rows of its recipe's old compiles again.
    database.run(f"DELETE FROM facts WHERE startsWith(topic, 'user/') AND trace_id IN ({expired})")
    for table in ("compiles", "job_compiles"):
        database.run(f"DELETE FROM {table} WHERE id IN ({expired})")
    changed = f"SELECT DISTINCT job FROM {name}.lists WHERE list = '' AND job != '' AND id IN ({expired})"
    jobs.stamp(database.column(changed))
    database.run(f"DELETE FROM jobs WHERE job IN ({changed}) AND job NOT IN (SELECT job FROM {name}.job_compiles)")
    database.run(f"DELETE FROM lists WHERE id IN ({expired})")
    for table in ("facts", "chunks", "traces"):
        database.run(f"DELETE FROM {table} WHERE trace_id IN ({expired})")
    database.run(f"DELETE FROM claims WHERE until_us < {before}")
    # Passes are drawn on reading, so a chunk need not have one among its terms.
    database.run(
        f"DELETE FROM operations WHERE received_us < {before} AND (service NOT IN (SELECT service FROM {name}.chunks)"
        f" OR NOT startsWith(name, 'pass ') AND {literal(terms.operation(''))} || name"
        f" NOT IN (SELECT DISTINCT arrayJoin(terms) FROM {name}.chunks))"
    )
    return removed


def remove_attachments(database: Database, before_us: int) -> int:
    database.catch_up(ATTACHMENTS, CHUNKS)
    name, before = f"`{database.address.database}`", literal(before_us)
    rows = f"{name}.attachments"
    named = (
        f"SELECT arrayJoin(digests) AS digest FROM {name}.chunks"
        f" UNION ALL SELECT digest FROM {rows} WHERE touched_us >= {before}"
    )
    # A delta's base may be a member of a pack, so there are two generations of parents.
    bases = f"SELECT parent FROM {rows} WHERE digest IN ({named})"
    packs = f"SELECT parent FROM {rows} WHERE digest IN ({bases})"
    unneeded = f"blob != '' AND digest NOT IN ({named}) AND digest NOT IN ({bases}) AND digest NOT IN ({packs})"
    count = database.number(f"SELECT uniqExact(digest) FROM {rows} WHERE {unneeded}")
    if count:
        database.run(f"DELETE FROM attachments WHERE {unneeded}")
    stored = f"SELECT digest FROM {rows} WHERE blob != ''"
    strays = f"blob = '' AND parent NOT IN ({stored})"
    if database.number(f"SELECT count() FROM {rows} WHERE {strays}"):
        database.run(f"DELETE FROM members WHERE pack NOT IN ({stored})")
        database.run(f"DELETE FROM attachments WHERE {strays}")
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
