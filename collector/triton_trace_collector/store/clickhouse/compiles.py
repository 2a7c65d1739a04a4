"""The rows of compiles, and sums over them."""

import re
from collections.abc import Collection, Iterable
from typing import Any

import msgspec

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.jobs import Job
from triton_trace_collector.reader import CompileFilter
from triton_trace_collector.store import fold
from triton_trace_collector.store.clickhouse.claims import live_claims_sql
from triton_trace_collector.store.clickhouse.database import Database, in_lists, literal
from triton_trace_collector.store.clickhouse.schema import CLAIMS, COMPILES, COMPILES_BY_ID, FACTS
from triton_trace_collector.store.records import Change, Fact, Row

_EQUALS = ("job", "rank", "status", "cache", "target", "hash", "passes_state")
_GLOB_PART = re.compile(r"\[([!^]?)(\]?[^\]]*)\]|.", re.DOTALL)
_ROWS = "compiles FINAL WHERE NOT superseded"
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Compile).decode


class CompileRows:
    def __init__(self, database: Database, facts: fold.FactSource) -> None:
        self._database = database
        self._facts = facts

    def refold(self, written: Collection[Fact]) -> list[Change]:
        rows = {row.compile.id: row for row in self._fold(written)}
        if not rows:
            return []
        self._database.catch_up(COMPILES_BY_ID)
        stored = self._by_id(rows)
        # A stored row is ahead when another collector saw more facts, or when retention has since removed some. A
        # second fold sees all that the other saw, so its row may go ahead in both cases.
        if behind := [key for key, row in rows.items() if key in stored and row.version < stored[key][0]]:
            for key in behind:
                del rows[key]
            for row in self._fold([Fact("compile", key, "", 0, key, b"") for key in behind]):
                version, ahead = stored[row.compile.id]
                if row.compile != ahead:
                    rows[row.compile.id] = msgspec.structs.replace(row, version=max(row.version, version + 1))
        listed, by_id, changes = [], [], []
        for row in rows.values():
            version, before = stored.get(row.compile.id, (-1, None))
            if row.version == version and row.compile == before:
                continue
            data = _encode(row.compile)
            listed.append(_listed(row, data))
            by_id.append((row.compile.id, row.version, data))
            if before is not None and before.start_us != row.compile.start_us:
                listed.append(_listed(msgspec.structs.replace(row, compile=before), b"", superseded=True))
            if before != row.compile:
                changes.append(Change(before, row.compile))
        # The table that tells what is stored comes last, so that a repeat mends a write that failed in between.
        self._database.insert(COMPILES, listed)
        self._database.insert(COMPILES_BY_ID, by_id)
        return changes

    def matching(self, where: CompileFilter) -> list[Compile]:
        if where.limit is not None and where.limit <= 0:
            return []
        conditions = [f"{name} = {literal(value)}" for name in _EQUALS if (value := getattr(where, name)) is not None]
        if where.kernel is not None:
            conditions.append(_kernel_condition(where.kernel))
        if where.since_us is not None:
            conditions.append(f"minus_start_us <= {literal(-where.since_us)}")
        if where.until_us is not None:
            conditions.append(f"minus_start_us >= {literal(-where.until_us)}")
        if where.hash is not None or where.status not in (None, "ok"):
            # Few rows match, and finding their keys first spares FINAL from merging all the others.
            key = COMPILES.key
            conditions.append(f"({key}) IN (SELECT {key} FROM compiles WHERE {' AND '.join(conditions)})")
        sql = " AND ".join([f"SELECT data FROM {_ROWS}", *conditions])
        if where.limit is not None:
            sql += f" ORDER BY minus_start_us LIMIT {literal(where.limit)} WITH TIES"
        found = sorted(self._select(sql), key=lambda row: (row.start_us, row.id))
        return found if where.limit is None else found[-where.limit :]

    def by_prefix(self, prefix: str, limit: int) -> list[Compile]:
        return self._select(
            f"SELECT data FROM compiles_by_id FINAL WHERE startsWith(id, {literal(prefix)}) "
            f"ORDER BY id LIMIT {literal(limit)}"
        )

    def jobs(self) -> list[Job]:
        rows = self._database.select(
            "SELECT job, -max(minus_start_us) AS start_us,"
            " max(duration_us - minus_start_us), count(), greatest(uniqExact(rank), 1),"
            " countIf(status IN ('failed', 'crashed') AND NOT rejected), sum(toFloat64(duration_us)) / 1000"
            f" FROM {_ROWS} AND job IS NOT NULL GROUP BY job ORDER BY start_us, job"
        )
        return [
            Job(
                name=name,
                start_us=start,
                end_us=end,
                compiles=count,
                ranks=ranks,
                failed=failed,
                running=0,
                compile_ms=ms,
            )
            for name, start, end, count, ranks, failed, ms in rows
        ]

    def pending(self, limit: int, build: str | None, now_us: int) -> list[Compile]:
        self._database.catch_up(CLAIMS)
        of_build = "" if build is None else f" AND build = {literal(build)}"
        chosen = self._database.select(
            f"SELECT tupleElement(min((urgency, -minus_start_us, id)) AS best, 3) FROM {_ROWS}"
            f" AND passes_state = 'pending' AND recipe IS NOT NULL{of_build}"
            f" AND recipe NOT IN ({live_claims_sql(now_us)})"
            f" GROUP BY recipe ORDER BY best LIMIT {literal(limit)}"
        )
        found = self._by_id([compile_id for (compile_id,) in chosen])
        return [found[compile_id][1] for (compile_id,) in chosen if compile_id in found]

    def _fold(self, written: Collection[Fact]) -> list[Row]:
        self._database.catch_up(FACTS)
        return fold.refold(written, self._facts)

    def _by_id(self, compile_ids: Collection[str]) -> dict[str, tuple[int, Compile]]:
        sql = "SELECT id, version, data FROM compiles_by_id FINAL WHERE id IN "
        return {
            compile_id: (version, _decode(data))
            for wanted in in_lists(compile_ids)
            for compile_id, version, data in self._database.select(sql + wanted, binary=["data"])
        }

    def _select(self, sql: str) -> list[Compile]:
        return [_decode(data) for (data,) in self._database.select(sql, binary=["data"])]


def _listed(row: Row, data: bytes, superseded: bool = False) -> list[Any]:
    beside = {
        "minus_start_us": -row.compile.start_us,
        "duration_us": round(row.compile.duration_ms * 1000),
        "version": row.version,
        "superseded": superseded,
        "build": row.build,
        "urgency": row.urgency,
        "data": data,
    }
    return [beside[name] if name in beside else getattr(row.compile, name) for name in COMPILES.columns]


def _kernel_condition(kernel: str) -> str:
    equal = f"kernel = {literal(kernel)}"
    if not re.search(r"[*?[]", kernel):
        return equal
    pattern = "".join(_regex(part) for part in _GLOB_PART.finditer(kernel))
    return f"({equal} OR match(kernel, {literal(f'^(?s:{pattern})$')}))"


def _regex(part: re.Match[str]) -> str:
    """One part of a glob, for RE2."""
    if not part[2]:
        return {"*": ".*", "?": "."}.get(part[0]) or _escaped(part[0])
    ranges = [(low, high or low) for low, high in re.findall(r"(.)(?:-(.))?", part[2], re.DOTALL)]
    members = "".join(f"{_escaped(low)}-{_escaped(high)}" for low, high in ranges if low <= high)
    if not members:
        return "." if part[1] else r"[^\x{0}-\x{10FFFF}]"
    return f"[{'^' if part[1] else ''}{members}]"


def _escaped(characters: Iterable[str]) -> str:
    return "".join(c if c.isascii() and c.isalnum() else rf"\x{{{ord(c):X}}}" for c in characters)
