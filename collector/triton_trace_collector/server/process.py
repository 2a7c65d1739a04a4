"""Settings of the process that a server needs."""

import contextlib
import ctypes
import resource

_M_ARENA_MAX = -8


def prepare() -> None:
    # glibc gives each thread a heap of its own, and each would stay as large as the largest request that it had.
    with contextlib.suppress(AttributeError):  # another C library
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # Every host keeps a connection open, and the usual soft limit is 1,024 files.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
