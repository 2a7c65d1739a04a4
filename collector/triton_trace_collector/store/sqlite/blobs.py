"""Local blobs. Most are deltas of a few hundred bytes: as files, each would take a disk block and a sync of its own."""

from collections.abc import Collection, Iterator, Mapping

from triton_trace_collector.store.sqlite.database import Database, select_in

MIGRATIONS = [["CREATE TABLE blobs (key TEXT NOT NULL UNIQUE, data BLOB NOT NULL)"]]
_PAGE = 5000


class SqliteBlobs:
    def __init__(self, path: str, for_pruning: bool = False) -> None:
        self._database = Database(path, MIGRATIONS, for_pruning=for_pruning)

    def put(self, blobs: Mapping[str, bytes]) -> None:
        with self._database.writing() as connection:
            connection.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", blobs.items())

    def get(self, key: str) -> bytes | None:
        rows = self._database.query("SELECT data FROM blobs WHERE key = ?", [key])
        return bytes(rows[0][0]) if rows else None

    def keys(self) -> Iterator[str]:
        last = ""
        while rows := self._database.query("SELECT key FROM blobs WHERE key > ? ORDER BY key LIMIT ?", [last, _PAGE]):
            yield from (key for (key,) in rows)
            last = rows[-1][0]

    def delete(self, keys: Collection[str]) -> None:
        with self._database.writing() as connection:
            select_in(connection, "DELETE FROM blobs WHERE key IN ({})", keys)
        self._database.reclaim()

    def close(self) -> None:
        self._database.close()
