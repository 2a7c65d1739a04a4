"""The connection to ClickHouse, and how values get into SQL."""

import contextlib
import enum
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
# ClickHouse queues the statement for a server that is down, which runs it when it is back.
_CLUSTER_DDL_SETTINGS = {"distributed_ddl_output_mode": "null_status_on_timeout", "distributed_ddl_task_timeout": 10}
_TIMEOUT_SECONDS = 300
# Retention's statements take as long as the index is large. The driver's TCP keepalive notices a server that is gone.
_RETENTION_TIMEOUT_SECONDS = 7 * 86_400


class ErrorCode(enum.IntEnum):
    """The ClickHouse error codes that we handle."""

    TIMEOUT_EXCEEDED = 159
    UNFINISHED = 341
    ACCESS_DENIED = 497


class StatementError(UnavailableError):
    def __init__(self, message: str, code: int | None) -> None:
        super().__init__(message)
        self.code = code  # None if ClickHouse did not answer


@dataclass(frozen=True)
class Table:
    name: str
    columns: Mapping[str, str]
    key: str
    version: str | None  # of rows with one key, the one where this column is highest holds, or else the last
    granularity: int = 1024
    indexes: Sequence[str] = ()


def literal(value: str | bytes | int) -> str:
    """Return a value as an SQL literal. Anything but a plain word is written as hex, so no text can end its quotes."""
    if isinstance(value, int):
        return str(max(-(2**63), min(value, 2**63 - 1)))
    if isinstance(value, str) and re.fullmatch(r"[\w/]*", value, re.ASCII):
        return f"'{value}'"
    encoded = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return f"x'{encoded.hex()}'" if encoded else "''"


def listed(values: Iterable[str | bytes | int]) -> str:
    """Return the values as an SQL array."""
    return f"[{','.join(map(literal, values))}]"


def among(column: str, values: Iterable[str]) -> Iterator[str]:
    """Yield `column IN [...]` conditions that cover the values, each short enough for one query."""
    ordered = sorted(set(values))
    for start in range(0, len(ordered), _LIST_ITEMS):
        yield f"{column} IN {listed(ordered[start : start + _LIST_ITEMS])}"


def required_grants(address: Address) -> list[str]:
    """Return the grants that an account needs once the database exists."""
    ours = f"`{address.database}`.*"
    grants = [f"SELECT, INSERT, ALTER UPDATE, ALTER DELETE, CREATE TABLE ON {ours}"]
    if address.cluster:
        grants += [f"SYSTEM SYNC REPLICA ON {ours}", "SELECT ON system.mutations", "CLUSTER ON *.*"]
    return grants


class Database:
    def __init__(self, address: Address, *, for_retention: bool = False) -> None:
        self.address = address
        # The driver logs each failure that it also raises.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        settings = _SETTINGS | _CLUSTER_SETTINGS if address.cluster else _SETTINGS
        options = dict(address.client_options)
        if "host" in options:
            options["send_receive_timeout"] = _RETENTION_TIMEOUT_SECONDS if for_retention else _TIMEOUT_SECONDS
        try:
            with self._as_unavailable_errors():
                self._client = clickhouse_connect.get_client(settings=dict(settings), **options)
        except ImportError:
            raise TraceError("--index chdb:// needs ClickHouse's embedded engine: pip install chdb") from None

    def use(self) -> None:
        """Make our database the default for later statements."""
        self._client.database = self.address.database

    def select(self, sql: str) -> Sequence[Sequence[Any]]:
        """Run a query and return its rows. Columns named `data` and `envelope` come as bytes."""
        with self._as_unavailable_errors():
            return self._client.query(sql, column_formats=_BINARY).result_rows

    def columns(self, sql: str) -> Sequence[Sequence[Any]]:
        """Run a query and return its columns, which is quicker for many rows. With no rows there may be no columns."""
        with self._as_unavailable_errors():
            return self._client.query(sql, column_formats=_BINARY).result_columns

    def column(self, sql: str) -> Sequence[Any]:
        return next(iter(self.columns(sql)), [])

    def latest(self, table: Table, conditions: Iterable[str], columns: Sequence[str] = ()) -> Collection[Sequence[Any]]:
        """Return the highest version of each row that meets a condition. `columns` must have the key and version.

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
        with self._as_unavailable_errors():
            self._client.command(sql)

    def create(self, sql: str) -> None:
        """Runs a CREATE statement. On a cluster, a server that is down does not make it fail."""
        with self._as_unavailable_errors():
            self._client.command(sql, settings=dict(_CLUSTER_DDL_SETTINGS) if self.address.cluster else None)

    def delete(self, table: Table, condition: str) -> None:
        """Delete the matching rows, and return once they are gone.

        ClickHouse retries a failed deletion for ever, and fails every later one on that table. So such deletions are
        cancelled here. That is safe, since each prune works out anew what must go.
        """
        sql = f"DELETE FROM {table.name} WHERE {condition}"
        try:
            self.run(sql)
        except StatementError as error:
            if error.code != ErrorCode.UNFINISHED:
                raise
            unfinished = self._unfinished_deletions(table)
            count_failed = f"SELECT countIf(latest_fail_reason != '') FROM system.mutations WHERE {unfinished}"
            try:
                failed = self.number(count_failed)
            except StatementError:
                advice = f"Have an administrator run: KILL MUTATION WHERE {unfinished}"
                raise StatementError(f"{error}. {advice}", error.code) from None
            if not failed:  # as when a replica is down
                raise
            self.run(f"KILL MUTATION WHERE {unfinished}")
            self.run(sql)

    def insert(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            types = [declaration.partition(" CODEC")[0] for declaration in table.columns.values()]
            with self._as_unavailable_errors():
                self._client.insert(table.name, rows, column_names=list(table.columns), column_type_names=types)

    def catch_up(self, *tables: Table) -> None:
        """Makes all that any collector has written to these tables readable on this replica."""
        if self.address.cluster:
            for table in tables:
                self.run(f"SYSTEM SYNC REPLICA {table.name} LIGHTWEIGHT")

    def catch_up_everywhere(self, *tables: Table) -> None:
        """Like `catch_up`, on every replica, since each runs a deletion's subqueries on its own rows."""
        if cluster := self.address.cluster:
            for table in tables:
                self.run(
                    f"SYSTEM SYNC REPLICA ON CLUSTER `{cluster}` `{self.address.database}`.{table.name} LIGHTWEIGHT"
                )

    def finish_deletions(self, table: Table) -> None:
        """Waits until what any replica has deleted from the table is gone on this one, which `catch_up` does not."""
        if self.address.cluster:
            self.catch_up(table)
            if self.number(f"SELECT count() FROM system.mutations WHERE {self._unfinished_deletions(table)}"):
                self.run(f"SYSTEM SYNC REPLICA {table.name}")

    def close(self) -> None:
        self._client.close()

    def _unfinished_deletions(self, table: Table) -> str:
        # `parse_address` allows no quote in the name.
        return f"database = '{self.address.database}' AND table = '{table.name}' AND NOT is_done"

    @contextlib.contextmanager
    def _as_unavailable_errors(self) -> Iterator[None]:
        try:
            yield
        except (ClickHouseError, StreamFailureError, HTTPError, OSError) as error:
            text = " ".join(str(error).split())
            gist = re.search(r"DB::Exception: (.*?)(?: \(version | \(for url |$)|\[Errno -?\d+\] ([^\"')]*)", text)
            cause = (gist[1] or gist[2] if gist else text)[:400]
            number = re.search(r"\bCode: (\d+)", text)
            code = int(number[1]) if number else None
            if code == ErrorCode.ACCESS_DENIED:
                cause += f". The account needs these grants: {'; '.join(required_grants(self.address))}"
            raise StatementError(f"cannot use ClickHouse at {self.address.place}: {cause}", code) from None
