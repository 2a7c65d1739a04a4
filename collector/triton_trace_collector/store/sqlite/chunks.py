"""The `chunks` table: writing, reading and searching spans."""

import contextlib
import functools
import hashlib
import sqlite3
import threading
import time
from collections.abc import Collection, Generator, Iterator
from typing import Any

import zstandard

from triton_trace_collector.store.records import Batch, ChunkQuery, TooSlowError
from triton_trace_collector.store.sqlite import schema
from triton_trace_collector.store.sqlite.database import select_in

# Up to this many shapes, each has its own cursor and SQLite merges them. More make a scan by time cheaper.
_MAX_MERGED_SHAPES = 64
_STEPS_BETWEEN_CHECKS = 2000
_LATEST_US = 2**63 - 1


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def add_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("unpack", 1, lambda data: _codec.decompress(data), deterministic=True)


def write(connection: sqlite3.Connection, batch: Batch) -> None:
    starts: dict[bytes, list[int]] = {}
    for chunk in batch.chunks:
        starts.setdefault(chunk.envelope, []).append(chunk.last_start_us)
    envelopes = {envelope: _content_id(envelope) for envelope in starts}
    shapes = {key: _shape_id(*key) for key in {(chunk.service, chunk.terms) for chunk in batch.chunks}}
    connection.executemany(
        """INSERT INTO envelopes VALUES (?, ?, ?, ?) ON CONFLICT (id) DO UPDATE
        SET earliest_us = min(earliest_us, excluded.earliest_us), latest_us = max(latest_us, excluded.latest_us)""",
        [(envelopes[envelope], min(times), max(times), envelope) for envelope, times in starts.items()],
    )
    known = {shape for (shape,) in select_in(connection, "SELECT id FROM shapes WHERE id IN ({})", shapes.values())}
    for (service, terms), shape in shapes.items():
        if shape not in known:
            connection.execute("INSERT OR IGNORE INTO shapes VALUES (?)", [shape])
            filed = [(term, shape) for term in [_service_term(service), *terms]]
            connection.executemany("INSERT OR IGNORE INTO terms VALUES (?, ?)", filed)
    compress = _codec.compress
    connection.executemany(
        """INSERT INTO chunks VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (trace_id, key) DO UPDATE SET received_us = max(received_us, excluded.received_us)""",
        [
            (
                bytes.fromhex(chunk.trace_id),
                chunk.key,
                envelopes[chunk.envelope],
                shapes[chunk.service, chunk.terms],
                chunk.first_start_us,
                chunk.last_start_us,
                chunk.longest_us,
                batch.received_us,
                bytes.fromhex("".join(chunk.references)),
                compress(chunk.data),
            )
            for chunk in batch.chunks
        ],
    )
    connection.executemany("INSERT OR IGNORE INTO operations VALUES (?, ?, ?)", batch.operations)


def read(connection: sqlite3.Connection, trace_ids: Collection[str]) -> list[tuple[str, bytes, bytes]]:
    sql = "SELECT trace_id, e.data, c.data FROM chunks c JOIN envelopes e ON e.id = envelope WHERE trace_id IN ({})"
    rows = select_in(connection, sql, [bytes.fromhex(trace_id) for trace_id in trace_ids])
    return [(trace_id.hex(), envelope, _codec.decompress(data)) for trace_id, envelope, data in rows]


def find(connection: sqlite3.Connection, query: ChunkQuery) -> Generator[str, None, None]:
    """Yield the trace id of each matching chunk, newest first."""
    conditions, parameters = ["1"], list[Any]()

    def require(condition: str, *values: Any) -> None:
        if None not in values:
            conditions.append(condition)
            parameters.extend(values)

    require("last_start_us >= ?", query.since_us)
    require("first_start_us <= ?", query.until_us)
    require("longest_us >= ?", query.min_duration_us)
    terms = query.terms if query.service is None else [*query.terms, _service_term(query.service)]
    shapes = _few_shapes(connection, terms)
    for term in terms if shapes is None else ():
        require("EXISTS (SELECT 1 FROM terms WHERE term = ? AND terms.shape = chunks.shape)", term)
    for needles in sorted(query.needles, key=lambda needles: needles not in query.resource_needles):
        either = " OR ".join(["instr({0}, ?)"] * len(needles))
        sql = f"SELECT id, earliest_us, latest_us FROM envelopes WHERE {either.format('data')}"
        envelopes = connection.execute(sql, needles).fetchall()
        in_envelope = f"envelope IN ({_comma_separated([envelope for envelope, _, _ in envelopes])})"
        if needles not in query.resource_needles:
            require(f"({in_envelope} OR {either.format('unpack(data)')})", *needles)
        elif envelopes:
            window = min(earliest for _, earliest, _ in envelopes), max(latest for _, _, latest in envelopes)
            require(f"last_start_us BETWEEN ? AND ? AND {in_envelope}", *window)
        else:
            return
    if shapes == set():
        return
    select = f"SELECT trace_id, last_start_us FROM chunks INDEXED BY {{}} WHERE {' AND '.join(conditions)}"
    if query.until_us is not None:
        horizon = min(query.until_us + schema.WIDE_US, _LATEST_US)
        wide = f"{select.format('chunks_wide')} AND {schema.IS_WIDE} AND last_start_us > {horizon}"
        of_shapes = f" AND shape IN ({_comma_separated(shapes)})" if shapes else ""
        yield from _newest_trace_ids(connection, wide + of_shapes, parameters, query.deadline)
        select += f" AND last_start_us <= {horizon}"
    if shapes is None:
        yield from _newest_trace_ids(connection, select.format("chunks_by_time"), parameters, query.deadline)
    else:
        sql = " UNION ALL ".join(f"{select.format('chunks_by_shape')} AND shape = {shape}" for shape in shapes)
        yield from _newest_trace_ids(connection, sql, parameters * len(shapes), query.deadline)


def _newest_trace_ids(
    connection: sqlite3.Connection, sql: str, parameters: list[Any], deadline: float
) -> Iterator[str]:
    connection.set_progress_handler(lambda: time.monotonic() > deadline, _STEPS_BETWEEN_CHECKS)
    try:
        with contextlib.closing(connection.execute(f"{sql} ORDER BY last_start_us DESC", parameters)) as cursor:
            for trace_id, _ in cursor:
                yield trace_id.hex()
    except sqlite3.OperationalError as error:
        raise TooSlowError() if time.monotonic() > deadline else error from None
    finally:
        connection.set_progress_handler(None, 0)


def _few_shapes(connection: sqlite3.Connection, terms: list[str]) -> set[int] | None:
    """Return the shapes (sets of terms) that have all these terms, or None if every term has many shapes."""
    for term in terms:
        rows = connection.execute(
            "SELECT shape FROM terms WHERE term = ? LIMIT ?", [term, _MAX_MERGED_SHAPES + 1]
        ).fetchall()
        if len(rows) <= _MAX_MERGED_SHAPES:
            for other in terms:
                sql = "SELECT shape FROM terms WHERE term = ? AND shape IN ({})"
                rows = select_in(connection, sql, [shape for (shape,) in rows], other)
            return {shape for (shape,) in rows}
    return None


def _comma_separated(numbers: Collection[int]) -> str:
    return ",".join(map(str, numbers))


def _service_term(service: str) -> str:
    return f"service={service}"


@functools.lru_cache(maxsize=256)
def _shape_id(service: str, terms: frozenset[str]) -> int:
    return _content_id("\0".join([service, *sorted(terms)]).encode())


def _content_id(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True)
