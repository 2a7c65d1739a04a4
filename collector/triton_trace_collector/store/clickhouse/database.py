"""The connection to ClickHouse, and how values get into SQL."""

import contextlib
import logging
import operator
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError, StreamFailureError
from urllib3.exceptions import HTTPError

from triton_trace_collector.errors import TraceError, UnavailableError
from triton_trace_collector.store.clickhouse.address import Address

_LIST_ITEMS = 50_000
# Ends a query that reads in order until its limit: by default it would read 65,000 rows of each part first.
SMALL_BLOCKS = "SETTINGS max_block_size = 8192"
_BINARY: dict[str, Any] = {"data": "bytes", "envelope": "bytes"}
_SETTINGS = {
    "max_query_size": 64 << 20,
    # The collector batches by itself, and a write must be readable when it returns.
    "async_insert": 0,
    # Most reads are many small ones, which a hand-over to another thread slows by a third.
    "local_filesystem_read_method": "pread",
}
_CLUSTER_SETTINGS = {"insert_quorum": "auto", "insert_quorum_timeout": 30_000, "allow_nondeterministic_mutations": 1}


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, str]
    key: str
    version: str | None  # of rows with one key, the one where this column is highest holds, or else the last
    granularity: int = 1024
    indexes: Sequence[str] = ()


def literal(value: str | bytes | int) -> str:
    """Anything but a plain word goes as hex, so that no text can end its quotes."""
    if isinstance(value, int):
        return str(max(-(2**63), min(value, 2**63 - 1)))
    if isinstance(value, str) and re.fullmatch(r"[\w/]*", value, re.ASCII):
        return f"'{value}'"
    encoded = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return f"x'{encoded.hex()}'" if encoded else "''"


def listed(values: Iterable[str | bytes | int]) -> str:
    return f"[{','.join(map(literal, values))}]"


def among(column: str, values: Iterable[str]) -> Iterator[str]:
    """Conditions that are short enough for one query each. None for no values."""
    ordered = sorted(set(values))
    for start in range(0, len(ordered), _LIST_ITEMS):
        yield f"{column} IN {listed(ordered[start : start + _LIST_ITEMS])}"


class Database:
    def __init__(self, address: Address) -> None:
        self.address = address
        # The driver logs each failure that it also raises.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        settings = _SETTINGS | _CLUSTER_SETTINGS if address.cluster else _SETTINGS
        try:
            with self._failures():
                self._client = clickhouse_connect.get_client(settings=dict(settings), **address.client_options)
        except ImportError:
            raise TraceError("--index chdb:// needs ClickHouse's embedded engine: pip install chdb") from None

    def use(self) -> None:
        """From here on, a table's name is one in our database."""
        self._client.database = self.address.database

    def select(self, sql: str) -> Sequence[Sequence[Any]]:
        """Columns named `data` and `envelope` come as bytes."""
        with self._failures():
            return self._client.query(sql, column_formats=_BINARY).result_rows

    def columns(self, sql: str) -> Sequence[Sequence[Any]]:
        """Quicker than `select` for many rows. There may be no columns if there are no rows."""
        with self._failures():
            return self._client.query(sql, column_formats=_BINARY).result_columns

    def column(self, sql: str) -> Sequence[Any]:
        return next(iter(self.columns(sql)), [])

    def latest(self, table: Table, conditions: Iterable[str], columns: Sequence[str] = ()) -> Collection[Sequence[Any]]:
        """The row that holds for each key that meets one of the conditions. `columns` must have the key and version.

        FINAL would do the same, but reads every column of every granule that might hold one of the keys.
        """
        columns = columns or list(table.columns)
        sql = f"SELECT {', '.join(columns)} FROM {table.name} PREWHERE "
        key = operator.itemgetter(*map(columns.index, table.key.split(", ")))
        version = operator.itemgetter(columns.index(table.version or ""))
        rows = sorted((row for condition in conditions for row in self.select(sql + condition)), key=version)
        return {key(row): row for row in rows}.values()

    def number(self, sql: str) -> int:
        return int(self.select(sql)[0][0])

    def run(self, sql: str) -> None:
        with self._failures():
            self._client.command(sql)

    def insert(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            types = [declaration.partition(" CODEC")[0] for declaration in table.columns.values()]
            with self._failures():
                self._client.insert(table.name, rows, column_names=list(table.columns), column_type_names=types)

    def catch_up(self, *tables: Table) -> None:
        """Makes all that any collector has written to these tables readable on this replica."""
        if self.address.cluster:
            for table in tables:
                self.run(f"SYSTEM SYNC REPLICA {table.name} LIGHTWEIGHT")

    def catch_up_everywhere(self, *tables: Table) -> None:
        """The same on every replica, since each runs a deletion's subqueries on the rows that it has."""
        if cluster := self.address.cluster:
            for table in tables:
                self.run(
                    f"SYSTEM SYNC REPLICA ON CLUSTER `{cluster}` `{self.address.database}`.{table.name} LIGHTWEIGHT"
                )

    def finish_deletions(self, table: Table) -> None:
        """Waits until what any replica has deleted from the table is gone on this one, which `catch_up` does not."""
        if self.address.cluster:
            self.catch_up(table)
            ours = f"database = {literal(self.address.database)} AND table = {literal(table.name)}"
            if self.number(f"SELECT count() FROM system.mutations WHERE {ours} AND NOT is_done"):
                self.run(f"SYSTEM SYNC REPLICA {table.name}")

    def close(self) -> None:
        self._client.close()

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, StreamFailureError, HTTPError, OSError) as error:
            said = " ".join(str(error).split())
            gist = re.search(r"DB::Exception: (.*?)(?: \(version | \(for url |$)|\[Errno -?\d+\] ([^\"')]*)", said)
            cause = (gist[1] or gist[2] if gist else said)[:400]
            raise UnavailableError(f"cannot use ClickHouse at {self.address.place}: {cause}") from None
