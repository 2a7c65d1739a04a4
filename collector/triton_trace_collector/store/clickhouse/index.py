"""The `Index` interface on ClickHouse."""

import functools
import math
import threading
import time
from collections.abc import Collection, Generator, Sequence
from typing import Any

from opentelemetry.proto.common.v1.common_pb2 import KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans

from triton_trace_collector.base import clock
from triton_trace_collector.store.clickhouse import retention
from triton_trace_collector.store.clickhouse.attachments import AttachmentRows
from triton_trace_collector.store.clickhouse.batcher import Batcher
from triton_trace_collector.store.clickhouse.claims import Claims
from triton_trace_collector.store.clickhouse.compiles import CompileRows
from triton_trace_collector.store.clickhouse.database import (
    SMALL_BLOCKS,
    Database,
    ErrorCode,
    StatementError,
    among,
    listed,
    literal,
)
from triton_trace_collector.store.clickhouse.jobs import JobSums
from triton_trace_collector.store.clickhouse.schema import CHUNKS, FACTS, OPERATIONS, SETTINGS, TRACES
from triton_trace_collector.store.interfaces import AttachmentTable, CompileTable
from triton_trace_collector.store.records import Batch, Change, ChunkQuery, Fact, FactKind, Removed, TooSlowError, Usage
from triton_trace_proto.names import common

_FIRST_PAGE, _LARGEST_PAGE = 64, 16_384
# Briefly, since any collector's retention may remove an operation that this one wrote.
_REMEMBER_OPERATIONS_SECONDS = 60
_JOB_KEY = KeyValue(key=common.JOB).SerializeToString()
_NON_STRING_JOB_TERM = "job"  # the term of a job's name that is no string


class ClickHouseIndex:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._retention_database: Database | None = None
        self._connecting = threading.Lock()
        self._jobs = JobSums(database)
        self._rows = CompileRows(database, self.facts, self._jobs)
        self.compiles: CompileTable = self._rows
        self._claims = Claims(database)
        self.attachments: AttachmentTable = AttachmentRows(database)
        self._batcher = Batcher(self._write_group)
        self._written_operations: set[tuple[str, str, int]] = set()
        self._forget_operations_at = 0.0

    def write(self, batch: Batch) -> list[Change]:
        return self._batcher.submit(batch)

    def facts(self, kind: FactKind, subjects: Collection[str] | None) -> list[Fact]:
        start = f"{kind}/"
        every = [f"startsWith(topic, {literal(start)})"]
        rows = self._database.latest(
            FACTS, every if subjects is None else among("topic", (start + s for s in subjects))
        )
        return [Fact(kind, topic.removeprefix(start), *rest) for topic, *rest in rows]

    def chunks(self, trace_ids: Collection[str]) -> list[tuple[str, bytes, bytes]]:
        return [
            (trace_id, envelope, data)
            for wanted in among("trace_id", trace_ids)
            for trace_id, envelope, data in self._database.select(
                "SELECT trace_id, envelope, data FROM chunks PREWHERE (last_start_us, trace_id) IN"
                f" (SELECT last_start_us, trace_id FROM traces WHERE {wanted})"
            )
        ]

    def find_traces(self, query: ChunkQuery) -> Generator[str, None, None]:
        comparisons = {
            "service =": query.service,
            "last_start_us >=": query.since_us,
            "first_start_us <=": query.until_us,
            "longest_us >=": query.min_duration_us,
        }
        conditions = [f"{left} {literal(value)}" for left, value in comparisons.items() if value is not None]
        conditions += [f"has(terms, {literal(term)})" for term in query.terms]
        conditions += [_holding(needles, needles in query.resource_needles) for needles in query.needles]
        page, older = _FIRST_PAGE, "true"
        while True:
            rows = self._select_before(
                query.deadline,
                f"SELECT trace_id, last_start_us FROM chunks WHERE {' AND '.join([older, *conditions])}"
                f" ORDER BY last_start_us DESC LIMIT {page} WITH TIES",
            )
            yield from (trace_id for trace_id, _ in sorted(rows, key=lambda row: (row[1], row[0]), reverse=True))
            if len(rows) < page:
                return
            page, older = min(page * 4, _LARGEST_PAGE), f"last_start_us < {rows[-1][1]}"

    def operations(self) -> list[tuple[str, str, int]]:
        rows = self._database.select("SELECT DISTINCT service, name, kind FROM operations")
        return [(service, name, kind) for service, name, kind in rows]

    def claim(self, recipe_ids: list[str], worker: str, now_us: int, until_us: int) -> str | None:
        return self._claims.claim(recipe_ids, worker, now_us, until_us)

    def remove_traces(self, before_us: int) -> Removed:
        removed = retention.remove_traces(self._for_retention(), self._jobs, before_us)
        self._forget_operations_at = 0.0
        return removed

    def remove_attachments(self, before_us: int) -> int:
        return retention.remove_attachments(self._for_retention(), before_us)

    def removable(self, before_us: int, unused_before_us: int) -> Usage:
        return retention.removable(self._for_retention(), before_us, unused_before_us)

    def received_cutoff(self, fraction: float) -> int:
        return retention.received_cutoff(self._for_retention(), fraction)

    def usage(self) -> Usage:
        return retention.usage(self._for_retention())

    def setting(self, name: str) -> bytes | None:
        return self._setting(name)[0]

    def set_setting(self, name: str, value: bytes) -> None:
        # Above the stored version even if the collector that wrote it has a clock that is ahead.
        self._database.insert(SETTINGS, [(name, value, max(clock.now_us(), self._setting(name)[1] + 1))])

    def close(self) -> None:
        self._database.close()
        if self._retention_database:
            self._retention_database.close()

    def _setting(self, name: str) -> tuple[bytes | None, int]:
        self._database.catch_up(SETTINGS)
        rows = self._database.select(f"SELECT data, version FROM settings FINAL WHERE name = {literal(name)}")
        return (rows[0][0], rows[0][1]) if rows else (None, -1)

    def _for_retention(self) -> Database:
        """Return a second connection, whose statements may take far longer than a sender or reader should wait."""
        with self._connecting:
            if self._retention_database is None:
                self._retention_database = Database(self._database.address, for_retention=True)
                self._retention_database.use()
            return self._retention_database

    def _select_before(self, deadline: float, sql: str) -> Sequence[Sequence[Any]]:
        seconds = min(deadline - time.monotonic(), 86_400)
        if seconds <= 0:
            raise TooSlowError
        try:
            return self._database.select(f"{sql} {SMALL_BLOCKS}, max_execution_time = {math.ceil(seconds)}")
        except StatementError as error:
            if error.code == ErrorCode.TIMEOUT_EXCEEDED:
                raise TooSlowError from None
            raise

    def _write_group(self, batches: list[Batch]) -> list[list[Change]]:
        # Receipts go first: retention finds everything else through them.
        self._write_receipts(batches)
        self._write_chunks(batches)
        self._write_operations(batches)
        facts = [fact for batch in batches for fact in batch.facts]
        self._database.insert(FACTS, [(f"{f.kind}/{f.subject}", f.slot, f.version, f.trace_id, f.data) for f in facts])
        # Observers want each change once, and do not care which request of the group brings it.
        return [self._rows.refold(facts) if facts else [], *([] for _ in batches[1:])]

    def _write_receipts(self, batches: list[Batch]) -> None:
        """Record when each trace was received, in the `traces` table."""
        receipts = set()
        for batch in batches:
            receipts |= {(chunk.trace_id, chunk.last_start_us, batch.received_us) for chunk in batch.chunks}
            others = {fact.trace_id for fact in batch.facts} - {chunk.trace_id for chunk in batch.chunks}
            receipts |= {(trace_id, 0, batch.received_us) for trace_id in others}
        self._database.insert(TRACES, list(receipts))

    def _write_chunks(self, batches: list[Batch]) -> None:
        rows = [
            (
                *(chunk.last_start_us, chunk.trace_id, chunk.key, chunk.service, chunk.envelope, chunk.data),
                *(chunk.first_start_us, chunk.longest_us, [*chunk.terms, *_job_terms(chunk.envelope)]),
                list(chunk.references),
            )
            for batch in batches
            for chunk in batch.chunks
        ]
        self._database.insert(CHUNKS, rows)

    def _write_operations(self, batches: list[Batch]) -> None:
        if (now := time.monotonic()) >= self._forget_operations_at:
            self._written_operations, self._forget_operations_at = set(), now + _REMEMBER_OPERATIONS_SECONDS
        new = {operation for batch in batches for operation in batch.operations} - self._written_operations
        self._database.insert(OPERATIONS, [(*operation, batches[0].received_us) for operation in new])
        self._written_operations |= new


def _holding(needles: list[bytes], of_resource: bool) -> str:
    """Return an SQL condition: the chunk contains one of these byte strings."""
    if of_resource and all(needle.startswith(_JOB_KEY) for needle in needles):
        return f"hasAny(terms, {listed([_NON_STRING_JOB_TERM, *(needle.hex() for needle in needles)])})"
    columns = ["envelope"] if of_resource else ["envelope", "data"]
    return f"({' OR '.join(f'multiSearchAny({name}, {listed(needles)})' for name in columns)})"


@functools.lru_cache(64)
def _job_terms(envelope: bytes) -> list[str]:
    """Return search terms for the chunk's job, so that a search by job need not read every newer envelope."""
    pairs = (pair for pair in ResourceSpans.FromString(envelope).resource.attributes if pair.key == common.JOB)
    return [
        pair.SerializeToString().hex() if pair.value.HasField("string_value") else _NON_STRING_JOB_TERM
        for pair in pairs
    ]
