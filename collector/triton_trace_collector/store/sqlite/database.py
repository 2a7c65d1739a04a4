"""One SQLite file: a single writer whose commits are durable, and readers that never wait for it."""

import contextlib
import fcntl
import os
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.store.formats import pending_migrations
from triton_trace_proto.folder import make_private

Migration = Sequence[str]
_BUSY_SECONDS = 60
_MAX_IDLE_READERS = 4
_MAX_PARAMETERS = 900  # older builds of SQLite allow 999
_WRITER_CACHE_KIB = 48 << 10
_READER_CACHE_KIB = 8 << 10
_CHECKPOINT_PAGES = 8000
_RECLAIM_PAGES = 2000


class Database:
    def __init__(
        self, path: str, migrations: Sequence[Migration], prepare: Callable[[sqlite3.Connection], None] | None = None
    ) -> None:
        self.path = path
        self._prepare = prepare
        self._write_lock = threading.Lock()
        self._readers: list[sqlite3.Connection] = []
        self._closed = False
        with self._errors(), contextlib.ExitStack() as on_failure, self._opening():
            self._writer = self._connect()
            on_failure.callback(self._writer.close)
            self._migrate(migrations)
            on_failure.pop_all()

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction, which is on disk once the block has ended."""
        with self._write_lock, self._errors():
            self._writer.execute("BEGIN IMMEDIATE")
            try:
                yield self._writer
                self._writer.execute("COMMIT")
            finally:
                if self._writer.in_transaction:
                    self._writer.execute("ROLLBACK")

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._errors():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
                connection.execute(f"PRAGMA cache_size = -{_READER_CACHE_KIB}")
            try:
                yield connection
            finally:
                if self._closed or len(self._readers) >= _MAX_IDLE_READERS:
                    connection.close()
                else:
                    self._readers.append(connection)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[sqlite3.Connection]:
        """A reader whose temporary tables go with it."""
        with self._errors(), contextlib.closing(self._connect()) as connection:
            yield connection

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.reading() as connection:
            return connection.execute(sql, parameters).fetchall()

    def used_bytes(self) -> int:
        sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
        return int(self.query(f"{sql}, pragma_page_size")[0][0])

    def reclaim(self) -> None:
        """Gives free pages back to the file system, a little at a time so that writers get their turn."""
        free = self.query("PRAGMA freelist_count")[0][0]
        for _ in range(0, free, _RECLAIM_PAGES):
            with self._write_lock, self._errors():
                self._writer.executescript(f"PRAGMA incremental_vacuum({_RECLAIM_PAGES})")
        if free:
            with self._write_lock, self._errors():
                self._writer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def close(self) -> None:
        self._closed = True
        with self._write_lock:
            for connection in [*self._readers, self._writer]:
                connection.close()
            self._readers.clear()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)
        if self._prepare:
            self._prepare(connection)
        return connection

    @contextlib.contextmanager
    def _opening(self) -> Iterator[None]:
        """One process at a time: SQLite does not wait for its turn to switch a new file to WAL."""
        make_private(os.path.dirname(self.path))
        lock = os.open(f"{self.path}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            # Never open an existing file here: closing it would drop the locks that SQLite holds in this process.
            with contextlib.suppress(FileExistsError):
                os.close(os.open(self.path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
            yield
        finally:
            os.close(lock)

    def _migrate(self, migrations: Sequence[Migration]) -> None:
        (found,) = self._writer.execute("PRAGMA user_version").fetchone()
        pending = pending_migrations(f"the store {self.path}", found, migrations)
        if found == 0:
            self._writer.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._writer.executescript(
            f"""PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -{_WRITER_CACHE_KIB};
            PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}; PRAGMA journal_size_limit = {_CHECKPOINT_PAGES * 8192}"""
        )
        for number, statements in pending:
            with self.writing() as connection:
                for statement in statements:
                    connection.execute(statement)
                connection.execute(f"PRAGMA user_version = {number}")

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            raise UnavailableError(f"the store {self.path} cannot be used: {error}") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise UnavailableError(
                f"the store {self.path} is damaged ({error}): restore a backup, or move its folder away"
            ) from error


def select_in(connection: sqlite3.Connection, sql: str, values: Collection[Any], *first: Any) -> list[Any]:
    """Runs a statement whose `{}` stands for any number of values, which follow the parameters in `first`."""
    ordered = sorted(values)
    rows = []
    for start in range(0, len(ordered), _MAX_PARAMETERS):
        some = ordered[start : start + _MAX_PARAMETERS]
        rows += connection.execute(sql.format(",".join("?" * len(some))), [*first, *some]).fetchall()
    return rows
