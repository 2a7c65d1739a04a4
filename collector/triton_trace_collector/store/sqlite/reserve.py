"""Disk space that a running collector sets aside, so that its store can still be pruned once the disk is full.

SQLite needs room even to delete: for its write-ahead log, and to move what that log already holds into the database.
"""

import contextlib
import os
import sys
from pathlib import Path

from triton_trace_proto import disk

_NAME = "reserve"
_WORKING_BYTES = 4 << 20


def keep(folder: str) -> None:
    """Grow the reserve file to the size of the write-ahead logs, if that takes only a small part of the free space."""
    with contextlib.suppress(OSError):
        size = _WORKING_BYTES + sum(log.stat().st_size for log in Path(folder).glob("*.db-wal"))
        if sys.platform == "linux" and disk.free_bytes(folder) > 2 * size:
            Path(folder, _NAME).touch(0o600)
            with Path(folder, _NAME).open("r+b") as file:
                os.posix_fallocate(file.fileno(), 0, size)


def release(folder: str) -> None:
    Path(folder, _NAME).unlink(missing_ok=True)
