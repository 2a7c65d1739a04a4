"""Tunes the allocator, the garbage collector and the open-file limit for a server."""

import contextlib
import ctypes
import gc
import resource

_M_ARENA_MAX = -8
_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def tune_for_serving() -> None:
    # glibc gives each thread a heap of its own, and each would stay as large as the largest request that it had.
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # A request makes thousands of objects and next to no cycles. By default, looking for those slows a report by half.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    # Every host keeps a connection open, and the usual soft limit is 1,024 files.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
