"""The rows of compiles: by id, by job, and in lists by time."""

import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import msgspec

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.reader import CompileFilter
from triton_trace_collector.store import fold
from triton_trace_collector.store.clickhouse import filters
from triton_trace_collector.store.clickhouse.claims import live_claims_sql
from triton_trace_collector.store.clickhouse.database import Database, literal
from triton_trace_collector.store.clickhouse.jobs import JobSums
from triton_trace_collector.store.clickhouse.schema import CLAIMS, COMPILES, FACTS, JOB_COMPILES, LISTS
from triton_trace_collector.store.records import Change, Fact, Row

_LARGEST_PAGE = 50_000
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Compile).decode


class _Stored(NamedTuple):
    version: int
    compile: Compile


class CompileRows:
    def __init__(self, database: Database, facts: fold.FactSource, jobs: JobSums) -> None:
        self._database = database
        self._facts = facts
        self._jobs = jobs

    def refold(self, written: Collection[Fact]) -> list[Change]:
        rows = {row.compile.id: row for row in self._fold(written)}
        if not rows:
            return []
        self._database.catch_up(COMPILES)
        stored = self._stored(rows)
        # A stored row is ahead when another collector saw more facts, or when retention has since removed some. A
        # second fold sees all that the other saw, so its row may go ahead in both cases.
        if behind := [key for key, row in rows.items() if key in stored and row.version < stored[key].version]:
            for key in behind:
                del rows[key]
            for row in self._fold([Fact("compile", key, "", 0, key, b"") for key in behind]):
                version, ahead = stored[row.compile.id]
                if row.compile != ahead:
                    rows[row.compile.id] = msgspec.structs.replace(row, version=max(row.version, version + 1))
        news = [
            (stored[key].compile if key in stored else None, row)
            for key, row in rows.items()
            if stored.get(key) != (row.version, row.compile)
        ]
        self._write(news)
        return [Change(before, row.compile) for before, row in news if before != row.compile]

    def by_id(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        return {compile_id: stored.compile for compile_id, stored in self._stored(compile_ids).items()}

    def by_prefix(self, prefix: str, limit: int) -> list[Compile]:
        return self._select(
            f"SELECT data FROM compiles PREWHERE startsWith(id, {literal(prefix)})"
            f" ORDER BY id, version DESC LIMIT 1 BY id LIMIT {literal(limit)}"
        )

    def matching(self, where: CompileFilter) -> list[Compile]:
        if where.job == "" or (where.limit is not None and where.limit <= 0):
            return []
        if where.job is not None and where.hash is None and where.limit is None:
            sql = " AND ".join(["SELECT data FROM job_compiles FINAL WHERE NOT moved", *filters.conditions(where)])
            return sorted(self._select(sql), key=lambda row: (row.start_us, row.id))
        return list(itertools.islice(self._newest(where), where.limit and min(where.limit, 2**62)))[::-1]

    def pending(self, limit: int, build: str | None, now_us: int) -> list[Compile]:
        self._database.catch_up(CLAIMS)
        waiting = "passes_state = 'pending' AND recipe != ''"
        waiting += "" if build is None else f" AND build = {literal(build)}"
        # Finding their keys first spares FINAL from merging all the other rows.
        chosen = self._database.select(
            "SELECT tupleElement(min((urgency, -minus_start_us, id)) AS best, 3) FROM job_compiles FINAL"
            f" WHERE (job, id) IN (SELECT job, id FROM job_compiles WHERE {waiting}) AND {waiting} AND NOT moved"
            f" AND recipe NOT IN ({live_claims_sql(now_us)}) GROUP BY recipe ORDER BY best LIMIT {literal(limit)}"
        )
        found = self.by_id([compile_id for (compile_id,) in chosen])
        return [found[compile_id] for (compile_id,) in chosen if compile_id in found]

    def _fold(self, written: Collection[Fact]) -> list[Row]:
        self._database.catch_up(FACTS)
        return fold.refold(written, self._facts)

    def _write(self, news: list[tuple[Compile | None, Row]]) -> None:
        by_id, by_job, entries, jobs = list[Any](), list[Any](), list[Any](), set[str | None]()
        for before, row in news:
            after, data = row.compile, _encode(row.compile)
            shown, summed, places = _filtered(after), _summed(after), _places(after)
            by_id.append((after.id, row.version, data))
            beside = (row.version, *shown, *summed, after.recipe or "", row.build, row.urgency, data)
            by_job.append((after.job or "", after.id, False, -after.start_us, *beside))
            if before and before.job != after.job:
                by_job.append((before.job or "", after.id, True, -after.start_us, *beside))
            # Most changes are of launch counts, which neither a list nor a sum holds.
            if not before or (_filtered(before), _places(before)) != (shown, places):
                places |= _places(before) if before else set()
                entries += [(*place, after.id, after.job or "", row.version, *shown) for place in places]
            if not before or _summed_with_keys(before) != _summed_with_keys(after):
                jobs |= {after.job, before.job if before else None}
        self._database.insert(JOB_COMPILES, by_job)
        self._database.insert(LISTS, entries)
        self._jobs.stamp([job for job in jobs if job])
        # The table that tells what is stored comes last, so that a repeat mends a write that failed in between.
        self._database.insert(COMPILES, by_id)

    def _newest(self, where: CompileFilter) -> Iterator[Compile]:
        """An entry may be outdated, or ahead of its row, so each is checked against the row."""
        size = min(where.limit or _LARGEST_PAGE, _LARGEST_PAGE)
        entries, seen = self._entries(where, size), set[str]()
        while page := list(itertools.islice(entries, size)):
            rows = self.by_id([compile_id for _, compile_id, _ in page])
            for minus_start_us, compile_id, kernel in page:
                row = rows.get(compile_id)
                current = row and (row.start_us, row.kernel) == (-minus_start_us, kernel) and compile_id not in seen
                if row and current and filters.has_equal_fields(row, where):
                    seen.add(compile_id)
                    yield row
            size = min(size * 2, _LARGEST_PAGE)

    def _entries(self, where: CompileFilter, wanted: int) -> Iterator[tuple[int, str, str]]:
        conditions = [f"list = {literal(filters.narrowest_list(where))}", *filters.conditions(where)]
        page, older = wanted * 3, "true"  # an entry is there once for each of its states, until those are merged
        while True:
            rows = self._database.select(
                f"SELECT minus_start_us, id, kernel FROM lists WHERE {' AND '.join([*conditions, older])}"
                f" ORDER BY minus_start_us LIMIT {page} WITH TIES"
            )
            yield from sorted(set(map(tuple, rows)), key=lambda entry: (-entry[0], entry[1]), reverse=True)
            if len(rows) < page:
                return
            page, older = min(page * 4, _LARGEST_PAGE * 3), f"minus_start_us > {rows[-1][0]}"

    def _stored(self, compile_ids: Collection[str]) -> dict[str, _Stored]:
        rows = self._database.latest(COMPILES, ["id", "version", "data"], "id", compile_ids)
        return {compile_id: _Stored(version, _decode(data)) for compile_id, version, data in rows}

    def _select(self, sql: str) -> list[Compile]:
        return [_decode(data) for (data,) in self._database.select(sql)]


def _places(row: Compile) -> set[tuple[str, int]]:
    return {(name, -row.start_us) for name in filters.lists_of(row)}


def _filtered(row: Compile) -> tuple[Any, ...]:
    return row.kernel, row.rank, row.status, row.cache, row.target, row.passes_state


def _summed(row: Compile) -> tuple[int, bool]:
    return round(row.duration_ms * 1000), row.status in ("failed", "crashed") and not row.rejected


def _summed_with_keys(row: Compile) -> tuple[Any, ...]:
    return row.job, row.rank, row.start_us, *_summed(row)
