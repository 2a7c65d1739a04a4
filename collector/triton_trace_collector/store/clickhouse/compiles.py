"""The rows of compiles: by id, by job, and in lists by time."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple, cast

import msgspec

from triton_trace_collector.base.paging import newest_page
from triton_trace_collector.model.compiles import B, Compile, is_alarm
from triton_trace_collector.model.jobs import Job
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store.clickhouse import filters
from triton_trace_collector.store.clickhouse.claims import live_claims_sql
from triton_trace_collector.store.clickhouse.database import SMALL_BLOCKS, Database, among, listed, literal
from triton_trace_collector.store.clickhouse.jobs import JobSums
from triton_trace_collector.store.clickhouse.schema import CLAIMS, COMPILES, FACTS, JOB_COMPILES, LISTS
from triton_trace_collector.store.facts import fold
from triton_trace_collector.store.records import Change, Fact, Row
from triton_trace_collector.store.row_formats import decode_compile, encode_compile, skimmer

_LARGEST_PAGE = 50_000
_LONG_LIST = 10_000  # for so many, reading all of a job is quicker than looking each up


class _JobKey(NamedTuple):
    """The key of `job_compiles`."""

    job: str
    kernel: str
    id: str


class CompileRows:
    def __init__(self, database: Database, facts: fold.FactSource, jobs: JobSums) -> None:
        self._database = database
        self._facts = facts
        self._jobs = jobs

    def refold(self, written: Collection[Fact]) -> list[Change]:
        rows = self._fold(written)
        if not rows:
            return []
        self._database.catch_up(COMPILES)
        stored = self._stored([row.compile.id for row in rows])
        updates: list[tuple[Compile | None, Row]] = []
        behind = []
        for row in rows:
            version, before = stored.get(row.compile.id, (-1, None))
            if row.version > version:
                updates.append((before, row))
            elif row.compile != before:
                behind.append(Fact("compile", row.compile.id, "", 0, row.compile.id, b""))
        # A stored row is ahead when another collector saw more facts, or when retention has since removed some. A
        # second fold sees all that the other saw, so its row may go ahead in both cases.
        for row in self._fold(behind) if behind else ():
            version, before = stored[row.compile.id]
            if row.compile != before:
                updates.append((before, msgspec.structs.replace(row, version=max(row.version, version + 1))))
        self._write(updates)
        return [Change(before, row.compile) for before, row in updates if before != row.compile]

    def by_id(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        return {compile_id: row for compile_id, (_, row) in self._stored(compile_ids).items()}

    def by_prefix(self, prefix: str, limit: int) -> list[Compile]:
        rows = self._database.column(
            f"SELECT data FROM compiles PREWHERE startsWith(id, {literal(prefix)})"
            f" ORDER BY id, version DESC LIMIT 1 BY id LIMIT {literal(limit)}"
        )
        return list(map(decode_compile, rows))

    def scan(self, where: CompileFilter) -> Iterator[Compile]:
        if where.job == "" or (where.limit is not None and where.limit <= 0):
            return iter(())
        if where.offset:
            return iter(newest_page(list(self.scan(where.from_the_newest())), where.limit, where.offset))
        if _reads_much_of_a_job(where):
            return map(decode_compile, self._of_job(where))
        return reversed(list(itertools.islice(self._newest(where), where.limit and min(where.limit, 2**62))))

    def skim(self, where: CompileFilter, kind: type[B]) -> Iterator[B]:
        if _reads_much_of_a_job(where) and not where.offset:
            return map(skimmer(kind, packed=False), self._of_job(where))
        return cast(Iterator[B], self.scan(where))

    def pending_recipes(self, limit: int, build: str | None, now_us: int) -> list[Compile]:
        self._database.catch_up(CLAIMS)
        # The state of a compile with inline passes does not tell whether its recipe has been replayed.
        of_inline = "SELECT 'outcome/' || recipe FROM job_compiles WHERE passes_state = 'inline'"
        replayed = f"'outcome/' || recipe IN (SELECT topic FROM facts WHERE topic IN ({of_inline}))"
        waiting = (
            f"passes_state IN ('pending', 'inline') AND recipe != '' AND (passes_state = 'pending' OR NOT {replayed})"
        )
        waiting += "" if build is None else f" AND build = {literal(build)}"
        key = JOB_COMPILES.key
        # Finding their keys first spares FINAL from merging all the other rows.
        chosen = self._database.column(
            "SELECT tupleElement(min((urgency, -minus_start_us, id)) AS best, 3) FROM job_compiles FINAL"
            f" WHERE ({key}) IN (SELECT {key} FROM job_compiles WHERE {waiting}) AND {waiting} AND NOT moved"
            f" AND recipe NOT IN ({live_claims_sql(now_us)}) GROUP BY recipe ORDER BY best LIMIT {literal(limit)}"
        )
        found = self.by_id(chosen)
        return [found[compile_id] for compile_id in chosen if compile_id in found]

    def ranks(self, job: str) -> list[int | None]:
        sql = f"SELECT DISTINCT rank FROM job_compiles FINAL WHERE job = {literal(job)} AND NOT moved"
        return list(self._database.column(sql))

    def with_rows(self, jobs: Collection[str]) -> set[str]:
        return {job.name for job in self._jobs.read() if job.name in jobs} if jobs else set()

    def jobs(self, newest: int | None = None) -> list[Job]:
        return newest_page(self._jobs.read(), newest, 0)

    def _fold(self, written: Collection[Fact]) -> list[Row]:
        self._database.catch_up(FACTS)
        return fold.refold(written, self._facts)

    def _write(self, updates: list[tuple[Compile | None, Row]]) -> None:
        by_id, by_job, entries, jobs = list[Any](), list[Any](), list[Any](), set[str | None]()
        for before, row in updates:
            after, data = row.compile, encode_compile(row.compile)
            shown, summed, places = _filter_columns(after), _sum_columns(after), _list_entries(after)
            by_id.append((after.id, row.version, data))
            beside = (-after.start_us, row.version, *shown, *summed, after.recipe or "", row.build, row.urgency, data)
            by_job.append((*_job_key(after), False, *beside))
            if before and _job_key(before) != _job_key(after):
                by_job.append((*_job_key(before), True, *beside))
            # Most changes are of launch counts, which neither a list nor a sum holds.
            was_listed_as = before and (_job_key(before), _filter_columns(before), _list_entries(before))
            if was_listed_as != (_job_key(after), shown, places):
                places |= _list_entries(before) if before else set()
                entries += [(*place, *_job_key(after), row.version, *shown) for place in places]
            if not before or _job_sum_inputs(before) != _job_sum_inputs(after):
                jobs |= {after.job, before.job if before else None}
        self._database.insert(JOB_COMPILES, by_job)
        self._database.insert(LISTS, entries)
        self._jobs.stamp([job for job in jobs if job])
        # The table that tells what is stored comes last, so that a repeat completes a write that failed in between.
        self._database.insert(COMPILES, by_id)

    def _of_job(self, where: CompileFilter) -> list[bytes]:
        conditions = " AND ".join(["NOT moved", *filters.conditions(where)])
        newest = f" ORDER BY minus_start_us LIMIT {literal(where.limit)} WITH TIES" if where.limit else ""
        sql = f"SELECT -minus_start_us, id, data FROM job_compiles FINAL WHERE {conditions}{newest}"
        rows = sorted(zip(*self._database.columns(sql), strict=True))[-(where.limit or 0) :]
        return [data for _, _, data in rows]

    def _newest(self, where: CompileFilter) -> Iterator[Compile]:
        """Yield matching rows, newest first. A list's entry may be out of date, so each is checked against its row."""
        size = min(where.limit or _LARGEST_PAGE, _LARGEST_PAGE)
        entries, seen = self._entries(where, size), set[str]()
        while page := list(itertools.islice(entries, size)):
            rows = self._by_key([job_key for _, job_key in page])
            for start_us, job_key in page:
                row = rows.get(job_key)
                if row and row.start_us == start_us and row.id not in seen and filters.has_equal_fields(row, where):
                    seen.add(row.id)
                    yield row
            size = min(size * 2, _LARGEST_PAGE)

    def _entries(self, where: CompileFilter, wanted: int) -> Iterator[tuple[int, _JobKey]]:
        conditions = [*self._list_conditions(where), *filters.conditions(where)]
        page, older = wanted * 2, "true"  # an entry is there once for each of its states, until those are merged
        while True:
            # Without `list` in the order, ClickHouse does not see that this is the key's, and sorts the whole list.
            rows = self._database.select(
                f"SELECT minus_start_us, job, kernel, id FROM lists WHERE {' AND '.join([*conditions, older])}"
                f" ORDER BY list, minus_start_us LIMIT {page} WITH TIES {SMALL_BLOCKS}"
            )
            entries = {(-minus_start_us, _JobKey(*job_key)) for minus_start_us, *job_key in rows}
            yield from sorted(entries, key=lambda entry: (entry[0], entry[1].id), reverse=True)
            if len(rows) < page:
                return
            page, older = min(page * 4, _LARGEST_PAGE * 2), f"minus_start_us > {rows[-1][0]}"

    def _list_conditions(self, where: CompileFilter) -> list[str]:
        """Choose the list to read. A label may be on one compile or on all, so with labels the lists are counted."""
        *lists, everything = filters.lists_of(where)
        if not where.labels or len(lists) == 1:
            return [f"list = {literal((lists or [everything])[0])}"]
        count = "SELECT count() FROM lists WHERE list = {}".format
        length, shortest = min((self._database.number(count(literal(name))), name) for name in lists)
        others = set(filters.label_lists(where.labels)) - {shortest} if length > _LONG_LIST else ()
        in_others = (f"id IN (SELECT id FROM lists WHERE list = {literal(name)})" for name in others)
        return [f"list = {literal(shortest)}", *in_others]

    def _by_key(self, job_keys: list[_JobKey]) -> dict[_JobKey, Compile]:
        """Read rows from `job_compiles`, where neighbours in a list mostly lie together, unlike in `compiles`."""
        columns = zip(_JobKey._fields, zip(*job_keys, strict=True), strict=True)
        condition = " AND ".join(f"{name} IN {listed(set(values))}" for name, values in columns)
        rows = self._database.latest(JOB_COMPILES, [condition], [*_JobKey._fields, "version", "moved", "data"])
        return {_JobKey(*job_key): decode_compile(data) for *job_key, _, moved, data in rows if not moved}

    def _stored(self, compile_ids: Collection[str]) -> dict[str, tuple[int, Compile]]:
        rows = self._database.latest(COMPILES, among("id", compile_ids))
        return {compile_id: (version, decode_compile(data)) for compile_id, version, data in rows}


def _reads_much_of_a_job(where: CompileFilter) -> bool:
    is_long = where.limit is None or where.limit >= _LONG_LIST
    return is_long and bool(where.job) and where.hash is None and not where.labels


def _job_key(row: Compile) -> _JobKey:
    return _JobKey(row.job or "", row.kernel, row.id)


def _list_entries(row: Compile) -> set[tuple[str, int]]:
    return {(name, -row.start_us) for name in filters.lists_of(row)}


def _filter_columns(row: Compile) -> tuple[Any, ...]:
    return row.rank, row.status, row.cache, row.target, row.passes_state


def _sum_columns(row: Compile) -> tuple[int, bool]:
    return round(row.duration_ms * 1000), is_alarm(row)


def _job_sum_inputs(row: Compile) -> tuple[Any, ...]:
    return row.job, row.rank, row.start_us, *_sum_columns(row)
