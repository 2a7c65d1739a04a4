"""One SQLite file: a single writer whose commits are durable, and readers that never wait for it.

Processes share a file through the index of its write-ahead log, which is itself a file. Where the disk has no room
for that, each operation locks the database for this process alone, and SQLite keeps the index in memory.
"""

import contextlib
import logging
import os
import signal
import sqlite3
import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from triton_trace_collector.base.locks import locked
from triton_trace_collector.errors import DiskFullError, UnavailableError
from triton_trace_collector.store.interfaces import pending_migrations
from triton_trace_proto import disk
from triton_trace_proto.folder import make_private

Migration = Sequence[str | Callable[[sqlite3.Connection], None]]
_log = logging.getLogger("triton_trace_collector")
_BUSY_SECONDS = 60
_MAX_IDLE_READERS = 4
_MAX_PARAMETERS = 900  # older builds of SQLite allow 999
_WRITER_CACHE_KIB = 48 << 10
_READER_CACHE_KIB = 8 << 10
_CHECKPOINT_PAGES = 8000
_RECLAIM_PAGES = 2000
_LOG_BYTES_PER_MOVED_PAGE = 16 << 10
_SMALLEST_STEP = 16
_SLOW_MIGRATION_BYTES = 500 << 20
_NEARLY_FULL_BYTES = 256 << 20
# Debian's SQLite overwrites deleted content by default, so its log would need as much room as a deletion frees.
_WRITER_PRAGMAS = f"""PRAGMA synchronous = FULL; PRAGMA secure_delete = OFF; PRAGMA cache_size = -{_WRITER_CACHE_KIB};
    PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}; PRAGMA journal_size_limit = {_CHECKPOINT_PAGES * 8192}"""


class Database:
    def __init__(
        self,
        path: str,
        migrations: Sequence[Migration] | None,
        prepare: Callable[[sqlite3.Connection], None] | None = None,
        for_pruning: bool = False,
    ) -> None:
        """Without `migrations`, the file is opened as it is. `for_pruning` lets one thread write on a full disk."""
        self.path = path
        self._folder = os.path.dirname(path)
        self._prepare = prepare
        self._for_pruning = for_pruning
        self._write_lock, self._mode_lock = threading.Lock(), threading.Lock()
        self._writer: sqlite3.Connection | None = None
        self._readers: list[sqlite3.Connection] = []
        self.format = 0
        self._operations = 0  # that are under way
        self._is_exclusive = self._closed = False
        with self._as_unavailable_errors(), contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            make_private(self._folder)
            with locked(f"{path}.lock"):  # SQLite does not wait its turn to switch a new file to WAL
                # Never open an existing file here: closing it would drop the locks that SQLite holds in this process.
                with contextlib.suppress(FileExistsError):
                    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
                if migrations is not None:
                    self._migrate(migrations)
            on_failure.pop_all()

    @contextlib.contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """Run the block in a write transaction, which is on disk once the block has ended."""
        with self._changing() as connection:
            connection.execute("BEGIN IMMEDIATE")
            try:
                yield connection
                connection.execute("COMMIT")
            finally:
                if connection.in_transaction:
                    connection.execute("ROLLBACK")

    @contextlib.contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        with self._operation():
            try:
                connection = self._readers.pop()
            except IndexError:
                connection = self._connect()
            try:
                yield connection
            finally:
                if self._closed or self._is_exclusive or len(self._readers) >= _MAX_IDLE_READERS:
                    connection.close()
                else:
                    self._readers.append(connection)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[sqlite3.Connection]:
        """Open a separate read connection, whose temporary tables are dropped when the block ends."""
        with self._operation(), contextlib.closing(self._connect()) as connection:
            yield connection

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Any]:
        with self.reading() as connection:
            return connection.execute(sql, parameters).fetchall()

    def used_bytes(self) -> int:
        sql = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count"
        return int(self.query(f"{sql}, pragma_page_size")[0][0])

    def step(self, most: int, log_bytes_each: int) -> int:
        """Return how many items one transaction may change, so that its write-ahead log fits on the disk."""
        return min(max(disk.free_bytes(self._folder) // log_bytes_each, _SMALLEST_STEP), most)

    def reclaim(self) -> None:
        """Gives free pages back to the file system, a little at a time so that writers get their turn."""
        free = left = self.query("PRAGMA freelist_count")[0][0]
        while left > 0:
            pages = self.step(_RECLAIM_PAGES, _LOG_BYTES_PER_MOVED_PAGE)
            with self._changing() as connection:
                connection.executescript(f"PRAGMA incremental_vacuum({pages})")
            left -= pages
        if free:
            with self._logged() as connection:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def copy_to(self, path: str) -> None:
        with self.reading() as connection, contextlib.closing(sqlite3.connect(path)) as copy:
            connection.backup(copy)

    def close(self) -> None:
        self._closed = True
        self._close_idle()

    def _close_idle(self) -> None:
        with self._write_lock:
            for connection in filter(None, [*self._readers, self._writer]):
                connection.close()
            self._readers.clear()
            self._writer = None

    @contextlib.contextmanager
    def _operation(self) -> Iterator[None]:
        """Count an operation as under way. With no connection open, first choose shared or exclusive locking."""
        with self._mode_lock:
            if not (self._operations or self._writer or self._readers):
                self._is_exclusive = False
                try:
                    with self._as_unavailable_errors():
                        self._readers.append(self._connect())
                except DiskFullError:
                    self._is_exclusive = True
            self._operations += 1
        try:
            with self._as_unavailable_errors():
                yield
        finally:
            with self._mode_lock:
                self._operations -= 1

    @contextlib.contextmanager
    def _changing(self) -> Iterator[sqlite3.Connection]:
        """Provide a write connection: the usual one or, when pruning on a full disk, one that needs no free space."""
        if self._for_pruning and not disk.has_room(self._folder) and (connection := self._connect_in_place()):
            with self._as_unavailable_errors(), _signals_deferred(), contextlib.closing(connection):
                try:
                    yield connection
                finally:
                    connection.execute("PRAGMA journal_mode = WAL")
            return
        with self._logged() as connection:
            yield connection
            # A log that outgrows the free space can never be moved into the database.
            if disk.free_bytes(self._folder) < _NEARLY_FULL_BYTES:
                with contextlib.suppress(sqlite3.OperationalError):  # the commit is durable all the same
                    connection.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    @contextlib.contextmanager
    def _logged(self) -> Iterator[sqlite3.Connection]:
        """Provide the usual write connection, whose changes go through the write-ahead log."""
        with self._write_lock, self._operation():
            if self._closed:
                raise UnavailableError(f"the store {self.path} is closed")
            connection = self._writer = self._writer or self._connect(_WRITER_PRAGMAS)
            try:
                yield connection
            finally:
                if self._is_exclusive:
                    self._writer = None
                    connection.close()

    def _connect_in_place(self) -> sqlite3.Connection | None:
        """Open a writer that keeps its journal in memory. Return None if another process has the file open."""
        self._close_idle()
        connection = sqlite3.connect(self.path, timeout=1, isolation_level=None)
        try:
            connection.executescript(
                f"PRAGMA locking_mode = EXCLUSIVE; {_WRITER_PRAGMAS}; PRAGMA journal_mode = MEMORY"
            )
        except sqlite3.OperationalError:
            connection.close()
            return None
        return connection

    def _connect(self, pragmas: str = f"PRAGMA cache_size = -{_READER_CACHE_KIB}") -> sqlite3.Connection:
        uri = Path(self.path).absolute().as_uri() + ("?vfs=unix-excl" if self._is_exclusive else "")
        connection = sqlite3.connect(uri, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
        try:
            # Reading the version opens the log. Temporary files may have no room either.
            connection.executescript(f"PRAGMA user_version; PRAGMA temp_store = MEMORY; {pragmas}")
        except sqlite3.Error:
            connection.close()
            raise
        if self._prepare:
            self._prepare(connection)
        return connection

    def _migrate(self, migrations: Sequence[Migration]) -> None:
        with self._logged() as connection:
            (self.format,) = connection.execute("PRAGMA user_version").fetchone()
            pending = pending_migrations(f"the store {self.path}", self.format, migrations)
            is_new = self.format == 0
            if is_new:
                connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
            connection.executescript("PRAGMA journal_mode = WAL")
        for number, steps in pending:
            # Filling the disk would harm the jobs that write to it. Without room, a later opening migrates.
            if not is_new and not disk.has_room(self._folder, self.used_bytes()):
                return
            if self.used_bytes() > _SLOW_MIGRATION_BYTES:
                _log.warning("Upgrading the store %s to format %d. This may take a minute.", self.path, number)
            try:
                self._apply(number, steps)
            except UnavailableError as error:  # such as a quota, which free space does not show
                if is_new:
                    raise
                with self._logged() as connection:
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()  # frees what the attempt wrote
                reason = error.__cause__
                _log.warning("The store %s stays in format %d: upgrading failed (%s).", self.path, self.format, reason)
                return

    def _apply(self, number: int, steps: Migration) -> None:
        with self.writing() as connection:
            for step in steps:
                if isinstance(step, str):
                    connection.execute(step)
                else:
                    step(connection)
            connection.execute(f"PRAGMA user_version = {number}")
        self.format = number

    @contextlib.contextmanager
    def _as_unavailable_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.OperationalError, OSError) as error:
            # SQLite reports most failures on a full disk as I/O errors.
            if disk.is_full_error(error) if isinstance(error, OSError) else not disk.has_room(self._folder):
                raise DiskFullError(self.path) from error
            raise UnavailableError(f"the store {self.path} cannot be used: {error}") from error
        except sqlite3.DatabaseError as error:
            if type(error) is not sqlite3.DatabaseError:
                raise
            raise UnavailableError(
                f"the store {self.path} is damaged ({error}): restore a backup, or move its folder away"
            ) from error


@contextlib.contextmanager
def _signals_deferred() -> Iterator[None]:
    """Block termination signals. With no journal on disk, ending during a commit would damage the file."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def select_in(connection: sqlite3.Connection, sql: str, values: Collection[Any], *first: Any) -> list[Any]:
    """Runs a statement whose `{}` stands for any number of values, which follow the parameters in `first`."""
    ordered = sorted(values)
    rows = []
    for start in range(0, len(ordered), _MAX_PARAMETERS):
        some = ordered[start : start + _MAX_PARAMETERS]
        rows += connection.execute(sql.format(",".join("?" * len(some))), [*first, *some]).fetchall()
    return rows
