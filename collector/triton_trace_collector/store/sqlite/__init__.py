"""The embedded store: an index and blobs in two SQLite files, which several processes can share."""

import os

from triton_trace_collector.store.sqlite.blobs import SqliteBlobs
from triton_trace_collector.store.sqlite.index import SqliteIndex


def open_index(folder: str) -> SqliteIndex:
    return SqliteIndex(os.path.join(folder, "index.db"))


def open_blobs(folder: str) -> SqliteBlobs:
    return SqliteBlobs(os.path.join(folder, "blobs.db"))
