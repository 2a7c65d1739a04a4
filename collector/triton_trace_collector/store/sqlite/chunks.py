"""The `chunks` table: writing, reading and searching spans."""

import contextlib
import functools
import hashlib
import sqlite3
import threading
from collections.abc import Collection, Generator
from typing import Any

import zstandard

from triton_trace_collector.store.records import Batch, ChunkQuery
from triton_trace_collector.store.sqlite.database import select_in

# Up to this many shapes or envelopes, each has its own cursor and SQLite merges them. More make a scan by time cheaper.
_FEW = 400


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def add_functions(connection: sqlite3.Connection) -> None:
    connection.create_function("unpack", 1, lambda data: _codec.decompress(data), deterministic=True)


def write(connection: sqlite3.Connection, batch: Batch) -> None:
    envelopes = {envelope: _address(envelope) for envelope in {chunk.envelope for chunk in batch.chunks}}
    shapes = {key: _shape(*key) for key in {(chunk.service, chunk.terms) for chunk in batch.chunks}}
    connection.executemany("INSERT OR IGNORE INTO envelopes (data, id) VALUES (?, ?)", envelopes.items())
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
    conditions, parameters = ["1"], list[Any]()
    for condition, bound in [
        ("last_start_us >= ?", query.since_us),
        ("first_start_us <= ?", query.until_us),
        ("longest_us >= ?", query.min_duration_us),
    ]:
        if bound is not None:
            conditions.append(condition)
            parameters.append(bound)
    terms = query.terms if query.service is None else [*query.terms, _service_term(query.service)]
    narrowing = {"shape": _shapes_with(connection, terms)} if terms else {}
    for needles in query.needles:
        either = " OR ".join(["instr({0}, ?)"] * len(needles))
        sql = f"SELECT id FROM envelopes WHERE {either.format('data')}"
        envelopes = {envelope for (envelope,) in connection.execute(sql, needles)}
        conditions.append(f"(+envelope IN ({_listed(envelopes)}) OR {either.format('unpack(data)')})")
        parameters += needles
    conditions[1:1] = [f"+{column} IN ({_listed(values)})" for column, values in narrowing.items()]
    select = f"SELECT trace_id, last_start_us FROM chunks INDEXED BY {{}} WHERE {' AND '.join(conditions)}"
    shapes = narrowing.get("shape")
    if shapes is not None and not shapes:
        return
    if shapes is not None and len(shapes) <= _FEW // (len(parameters) + 1):
        sql = " UNION ALL ".join(f"{select.format('chunks_by_shape')} AND shape = {shape}" for shape in shapes)
        parameters *= len(shapes)
    else:
        sql = select.format("chunks_by_time")
    with contextlib.closing(connection.execute(f"{sql} ORDER BY last_start_us DESC", parameters)) as cursor:
        for trace_id, _ in cursor:
            yield trace_id.hex()


def _shapes_with(connection: sqlite3.Connection, terms: list[str]) -> set[int]:
    joins = "".join(f" JOIN terms t{n} ON t{n}.shape = t0.shape AND t{n}.term = ?" for n in range(1, len(terms)))
    sql = f"SELECT t0.shape FROM terms t0{joins.replace('JOIN', 'CROSS JOIN')} WHERE t0.term = ?"
    return {shape for (shape,) in connection.execute(sql, [*terms[1:], terms[0]])}


def _listed(numbers: Collection[int]) -> str:
    return ",".join(map(str, numbers))


def _service_term(service: str) -> str:
    return f"service={service}"


@functools.lru_cache(maxsize=256)
def _shape(service: str, terms: frozenset[str]) -> int:
    return _address("\0".join([service, *sorted(terms)]).encode())


def _address(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True)
