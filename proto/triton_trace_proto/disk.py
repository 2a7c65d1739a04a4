"""Whether a folder's disk has room, and where to put temporary files when it has none. Standard library only."""

import errno
import os
import sys
import tempfile

LOW_BYTES = 1 << 20  # with less than this free, a disk counts as full
_PROBE_BYTES = 64 << 10
_SCRATCH_PARENTS = ("/tmp", "/var/tmp", "/dev/shm")


def free_bytes(folder: str) -> int:
    status = os.statvfs(folder)
    if not status.f_blocks:  # a file system that reports no size, such as ramfs
        return sys.maxsize
    return (status.f_bfree if os.geteuid() == 0 else status.f_bavail) * status.f_frsize


def has_room(folder: str, needed: int = 0) -> bool:
    """Whether `needed` bytes can be written to a folder. It writes a test file, since free space ignores quotas."""
    try:
        if free_bytes(folder) < LOW_BYTES + needed:
            return False
        with tempfile.TemporaryFile(dir=folder, prefix=".") as probe:
            probe.write(bytes(_PROBE_BYTES))
    except OSError:
        return False
    return True


def is_full_error(error: OSError) -> bool:
    return error.errno in (errno.ENOSPC, errno.EDQUOT)


def scratch_folder(needed: int = 0) -> "tempfile.TemporaryDirectory[str] | None":
    """Create a private temporary folder on a disk that has room. Return None if no disk has."""
    for parent in filter(None, (os.environ.get("TMPDIR"), *_SCRATCH_PARENTS)):
        if has_room(parent, needed):
            return tempfile.TemporaryDirectory(prefix="triton-trace-", dir=parent)
    return None
