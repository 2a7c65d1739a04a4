"""The embedded store: an index and blobs in two SQLite files, which several processes can share."""

import contextlib
import os

from triton_trace_collector.store.sqlite.blobs import SqliteBlobs
from triton_trace_collector.store.sqlite.database import Database
from triton_trace_collector.store.sqlite.index import SqliteIndex

__all__ = ["SqliteBlobs", "SqliteIndex", "copy", "open_blobs", "open_index"]
_INDEX, _BLOBS = "index.db", "blobs.db"


def open_index(folder: str, *, for_pruning: bool = False) -> SqliteIndex:
    return SqliteIndex(os.path.join(folder, _INDEX), for_pruning)


def open_blobs(folder: str, *, for_pruning: bool = False) -> SqliteBlobs:
    return SqliteBlobs(os.path.join(folder, _BLOBS), for_pruning)


def copy(folder: str, destination: str) -> None:
    """Copies a store that may be in use. The index goes first, since a blob is written before the row that names it."""
    for name in (_INDEX, _BLOBS):
        path = os.path.join(folder, name)
        if os.path.exists(path) and os.path.getsize(path):
            with contextlib.closing(Database(path, migrations=None)) as database:
                database.copy_to(os.path.join(destination, name))
