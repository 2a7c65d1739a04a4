"""The `compiles` table: one row for each compile."""

import contextlib
import itertools
import sqlite3
from collections.abc import Collection, Iterator
from typing import Any

from msgspec.structs import replace

from triton_trace_collector.model.compiles import B, Compile, is_alarm
from triton_trace_collector.model.jobs import Job
from triton_trace_collector.model.reader import EQUALITY_FILTERS, CompileFilter, is_glob
from triton_trace_collector.store.facts.payloads import label_slot
from triton_trace_collector.store.records import Change, Row
from triton_trace_collector.store.row_formats import decode_compile, encode_compile, pack, skimmer
from triton_trace_collector.store.sqlite import schema
from triton_trace_collector.store.sqlite.database import Database, select_in

_COLUMNS = (
    *("start_us", "job", "kernel", "rank", "status", "cache", "target", "hash", "passes_state", "recipe"),
    *("build", "urgency", "alarm", "duration_us", "data"),
)
_INSERT = f"INSERT INTO compiles ({', '.join(_COLUMNS)}, id) VALUES ({'?, ' * len(_COLUMNS)}?)"
_UPDATE = f"UPDATE compiles SET {' = ?, '.join(_COLUMNS)} = ? WHERE id = ?"
_HAS_LABEL = """EXISTS (SELECT 1 FROM facts AS other
    WHERE other.subject = ? AND other.kind = 'label' AND other.slot = printf('%019d', start_us) || id)"""
_COMMON_LABEL = 20_000  # with so many compiles, another filter probably narrows more
_MAX_TIME_US = 2**63 - 1
_PERIOD_OF_JOB = "SELECT min(start_us), max(end_us) FROM job_ranks WHERE job = ? AND rank = ifnull(?, rank)"
_MANY_KERNELS = 3000
# It steps through the index from one name to the next, so that a glob need not be tried on the rows of other jobs.
_PERIOD_OF_KERNELS = f"""
    WITH RECURSIVE names (name) AS (
        SELECT min(kernel) FROM compiles
        UNION ALL SELECT (SELECT min(kernel) FROM compiles WHERE kernel > name) FROM names WHERE name IS NOT NULL
        LIMIT {_MANY_KERNELS})
    SELECT count(*),
        min(CASE WHEN name = ?1 OR name GLOB ?2 THEN (SELECT min(start_us) FROM compiles WHERE kernel = name) END),
        max(CASE WHEN name = ?1 OR name GLOB ?2 THEN (SELECT max(start_us) FROM compiles WHERE kernel = name) END)
    FROM names"""


def add_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("pack", 1, pack, deterministic=True)


def write(connection: sqlite3.Connection, rows: list[Row]) -> list[Change]:
    stored = dict(select_in(connection, "SELECT id, data FROM compiles WHERE id IN ({})", [r.compile.id for r in rows]))
    changes = []
    inserts, updates, small_updates = list[Any](), list[Any](), list[Any]()
    # In order of time, so that a job's rows lie in the order in which they are listed.
    for row in sorted(rows, key=lambda row: row.compile.start_us):
        after, data, old = row.compile, encode_compile(row.compile), stored.get(row.compile.id)
        if data == old:
            continue
        before = None if old is None else decode_compile(old)
        changes.append(Change(before, after))
        columns = _columns(after, row)
        if before is None:
            inserts.append((*columns, data, after.id))
        elif columns == _columns(before, row):  # as for most launch counts: no index changes
            small_updates.append((row.urgency, data, after.id))
        else:
            updates.append((*columns, data, after.id))
    connection.executemany(_INSERT, inserts)
    connection.executemany(_UPDATE, updates)
    connection.executemany("UPDATE compiles SET urgency = ?, data = ? WHERE id = ?", small_updates)
    return changes


class SqliteCompiles:
    def __init__(self, database: Database) -> None:
        self._database = database

    def scan(self, where: CompileFilter) -> Iterator[Compile]:
        return map(decode_compile, self._whole_rows(where))

    def skim(self, where: CompileFilter, kind: type[B]) -> Iterator[B]:
        is_of_one_job = where.job is not None and where == CompileFilter(job=where.job, since_us=where.since_us)
        if not is_of_one_job or self._database.format < schema.PACKED_SINCE:
            return map(skimmer(kind, packed=False), self._whole_rows(where))
        sql = "SELECT data FROM job_compiles WHERE job = ? AND start_us >= ? ORDER BY start_us, id"
        return map(skimmer(kind, packed=True), self._select(sql, [where.job, where.since_us or 0]))

    def _whole_rows(self, where: CompileFilter) -> Iterator[bytes]:
        where, by_glob = self._in_period(where), is_glob(where.kernel or "")
        values = {f"{column} = ?": getattr(where, column) for column in (*EQUALITY_FILTERS, "hash")}
        values |= {"start_us >= ?": where.since_us, "start_us <= ?": where.until_us}
        given = {condition: value for condition, value in values.items() if value is not None}
        conditions, parameters = ["1", *given], list(given.values())
        if where.kernel is not None:
            conditions.append("(kernel = ? OR kernel GLOB ?)" if by_glob else "kernel = ?")
            parameters += _name_and_glob(where.kernel) if by_glob else [where.kernel]
        # The planner has no statistics, so the index that narrows most is named here.
        index = "compiles_by_time" if where.job is None else "compiles_by_job"
        if where.hash is not None:
            index = "compiles_by_hash"
        elif where.status not in (None, "ok"):
            index = "compiles_not_ok"
            conditions.append("status != 'ok'")
        elif where.kernel is not None and not by_glob:
            index = "compiles_by_kernel"
        elif where.passes_state not in (None, "verified") and where.job is None:
            index = "compiles_not_verified"
            conditions.append("passes_state != 'verified'")
        source, order = f"compiles INDEXED BY {index}", ["start_us", "id"]
        labels = sorted((self._count_labelled(label), label) for label in where.labels)
        if labels and (labels[0][0] < _COMMON_LABEL or index == "compiles_by_time"):
            source, order = "facts AS label CROSS JOIN compiles ON id = label.trace_id", ["label.slot"]
            conditions.append("label.kind = 'label' AND label.subject = ? AND label.slot BETWEEN ? AND ?")
            until_us = _MAX_TIME_US if where.until_us is None else where.until_us
            parameters += [labels.pop(0)[1], label_slot(where.since_us or 0, ""), label_slot(until_us, "g")]
        conditions += [_HAS_LABEL] * len(labels)
        parameters += [label for _, label in labels]
        sql = f"SELECT compiles.data FROM {source} WHERE {' AND '.join(conditions)}"
        if where.limit is None and not where.offset:
            return self._select(f"{sql} ORDER BY {', '.join(order)}", parameters)
        parameters += [-1 if where.limit is None else where.limit, where.offset]
        page = self._select(f"{sql} ORDER BY {' DESC, '.join(order)} DESC LIMIT ? OFFSET ?", parameters)
        return reversed(list(page))

    def _in_period(self, where: CompileFilter) -> CompileFilter:
        """Narrow a filter that no index serves whole to the time in which its job, rank or kernels compiled."""
        if where.job is not None and (where.kernel is not None or where.rank is not None):
            ((first_us, last_us),) = self._database.query(_PERIOD_OF_JOB, [where.job, where.rank])
        elif where.kernel is not None and is_glob(where.kernel):
            ((tried, first_us, last_us),) = self._database.query(_PERIOD_OF_KERNELS, _name_and_glob(where.kernel))
            if tried == _MANY_KERNELS:
                return where
        else:
            return where
        if first_us is None:
            return replace(where, limit=0)
        until_us = last_us if where.until_us is None else min(last_us, where.until_us)
        return replace(where, since_us=max(first_us, where.since_us or first_us), until_us=until_us)

    def _count_labelled(self, label: str) -> int:
        sql = "SELECT count(*) FROM (SELECT 1 FROM facts WHERE subject = ? AND kind = 'label' LIMIT ?)"
        return int(self._database.query(sql, [label, _COMMON_LABEL])[0][0])

    def by_id(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        with self._database.reading() as connection:
            rows = select_in(connection, "SELECT id, data FROM compiles WHERE id IN ({})", compile_ids)
        return {compile_id: decode_compile(data) for compile_id, data in rows}

    def by_prefix(self, prefix: str, limit: int) -> list[Compile]:
        sql = "SELECT data FROM compiles WHERE id >= ? AND id < ? ORDER BY id LIMIT ?"
        return list(map(decode_compile, self._select(sql, [prefix, prefix + "g", limit])))

    def pending_recipes(self, limit: int, build: str | None, now_us: int) -> list[Compile]:
        # The state of a compile with inline passes does not tell whether its recipe has been replayed.
        sql = """
            SELECT data FROM (
                SELECT rowid AS chosen, min(urgency) AS urgency, start_us FROM compiles INDEXED BY compiles_not_verified
                WHERE passes_state != 'verified' AND passes_state IN ('pending', 'inline') AND recipe IS NOT NULL
                    AND (passes_state = 'pending'
                        OR NOT EXISTS (SELECT 1 FROM facts WHERE subject = recipe AND kind = 'outcome'))
                    AND build = ifnull(?, build) AND recipe NOT IN (SELECT recipe FROM leases WHERE until_us > ?)
                GROUP BY recipe ORDER BY 2, 3 LIMIT ?
            ) AS best JOIN compiles ON compiles.rowid = chosen ORDER BY best.urgency, best.start_us"""
        return list(map(decode_compile, self._select(sql, [build, now_us, limit])))

    def ranks(self, job: str) -> list[int | None]:
        sql = "SELECT nullif(rank, -1) FROM job_ranks WHERE job = ? AND compiles > 0"
        return [rank for (rank,) in self._database.query(sql, [job])]

    def with_rows(self, jobs: Collection[str]) -> set[str]:
        sql = "SELECT DISTINCT job FROM job_ranks WHERE job IN ({}) AND compiles > 0"
        with self._database.reading() as connection:
            return {job for (job,) in select_in(connection, sql, jobs)}

    def jobs(self, newest: int | None = None) -> list[Job]:
        groups, parameters = "FROM job_ranks WHERE compiles > 0", []
        if newest is not None:  # choosing them first is twice as quick as summing all
            groups += f" AND job IN (SELECT job {groups} GROUP BY job ORDER BY min(start_us) DESC, job DESC LIMIT ?)"
            parameters.append(newest)
        sql = f"""
            SELECT job, min(start_us), max(end_us), sum(compiles), max(sum(rank >= 0), 1), sum(failed),
                0 AS running, total(duration_us) / 1000
            {groups} GROUP BY job ORDER BY 2, 1"""
        return [Job(*row) for row in self._database.query(sql, parameters)]

    def _select(self, sql: str, parameters: list[Any]) -> Iterator[bytes]:
        """Yield the values of a statement's only column."""
        with self._database.reading() as connection, contextlib.closing(connection.execute(sql, parameters)) as rows:
            yield from itertools.chain.from_iterable(rows)


def _name_and_glob(kernel: str) -> list[str]:
    return [kernel, kernel.replace("[!", "[^")]


def _columns(shown: Compile, row: Row) -> tuple[Any, ...]:
    return (
        *(shown.start_us, shown.job, shown.kernel, shown.rank, shown.status, shown.cache, shown.target, shown.hash),
        *(shown.passes_state, shown.recipe, row.build, row.urgency),
        is_alarm(shown),
        round(shown.duration_ms * 1000),
    )
