"""Grows an embedded store quickly, by copying one process's rows and facts. The copies have no spans.

Lists and analyses read rows and facts of all compiles, and the spans of only a variant's first. Ingest takes about
twenty times as long.
"""

import contextlib
import functools
import hashlib
import re
import sqlite3

from msgspec.structs import replace

from triton_trace_collector.store.records import Row
from triton_trace_collector.store.row_formats import decode_compile
from triton_trace_collector.store.sqlite import compiles

_ID = re.compile(rb"\b[0-9a-f]{32}\b")


class Copier:
    def __init__(self, connection, job, rank, most=-1):
        self._connection, self._rank = connection, rank
        sql = "SELECT data FROM compiles WHERE job = ? AND rank IS ? ORDER BY start_us LIMIT ?"
        self.rows = [decode_compile(data) for (data,) in connection.execute(sql, [job, rank, most])]
        sql = "SELECT data FROM facts WHERE subject = ? AND kind = 'inputs'"
        self._inputs = [connection.execute(sql, [row.id]).fetchone()[0] for row in self.rows]
        tunings = {row.autotune for row in self.rows}
        sql = "SELECT * FROM facts WHERE subject = ? AND kind IN ('autotune', 'mark')"
        own = b'"rank":%d,' % (rank or 0)
        self._events = [fact for fact in connection.execute(sql, [job]) if fact[4] in tunings or own in fact[6]]

    def copy(self, number, *, rank, shift_us=0, new_variants=False, with_inputs=True):
        """Add the copy with this number. With `new_variants` it is the same process, compiling other constexprs."""

        @functools.cache
        def renamed(id):
            return id and hashlib.md5(f"{id}{number}".encode()).hexdigest()

        rows = []
        for row in self.rows:
            id = renamed(row.id)
            row = replace(row, id=id, trace_id=id, rank=rank, start_us=row.start_us + shift_us)
            if new_variants:
                row.hash, row.recipe, row.instructions = id * 2, id * 2, id * 2
            else:
                row.process, row.host, row.autotune = renamed(row.process), f"node{rank // 8}", renamed(row.autotune)
            rows.append(Row(row, 0, "", 1))
        compiles.write(self._connection, rows)
        facts = []
        for row, data in zip(rows, self._inputs if with_inputs else (), strict=False):
            data = data.replace(b'"value":"', b'"value":"%d' % (number * 10)) if new_variants else data
            facts.append(("inputs", row.compile.id, "", 0, row.compile.id, 0, data))
        for kind, subject, slot, version, trace_id, received_us, data in self._events:
            data = _ID.sub(lambda id: renamed(id[0].decode()).encode(), data)
            data = data.replace(b'"rank":%d,' % self._rank, b'"rank":%d,' % rank)
            data = re.sub(rb'(?<=_us":)\d{15,}', lambda time: b"%d" % (int(time[0]) + shift_us), data)
            facts.append((kind, subject, f"{slot}/{number}", version, renamed(trace_id), received_us, data))
        self._connection.executemany("INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?)", facts)


@contextlib.contextmanager
def index_of(folder):
    with contextlib.closing(sqlite3.connect(folder / "store/index.db")) as connection, connection:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -1000000")
        compiles.add_functions(connection)
        yield connection
