"""Tells a signal that was sent to all of a job's processes, as schedulers do, from one that was sent to us alone."""

import contextlib
import math
import os
import resource
import signal
import time
from collections.abc import Collection

_PATIENCE_SECONDS = 0.1  # a scheduler signals one process after another
_PATIENCE_FOR_CPU_SECONDS = 1.0


class Witness:
    """A `cat` in our process group, which any of the signals kills. Without `cat`, nothing is witnessed."""

    def __init__(self, signals: Collection[int]) -> None:
        self._signals = signals
        self._pid: int | None = None
        self._died_at: dict[int, float] = {}  # by signal
        self._read_end, self._write_end = os.pipe()  # it ends with us, however we end
        self._start()

    def has_seen(self, number: int, heard_at: float) -> bool | None:
        """Whether a signal that reached us at that monotonic time reached it too. None while it is too early to say."""
        if self._died_at.get(number, -math.inf) > heard_at - _PATIENCE_SECONDS:
            return True
        if self._pid is None:
            return False
        patience = _PATIENCE_SECONDS if _is_asleep(self._pid) else _PATIENCE_FOR_CPU_SECONDS
        return False if time.monotonic() - heard_at > patience else None

    def buried(self, pid: int, status: int) -> None:
        """To be told of each child that has been waited for."""
        if pid == self._pid:
            self._pid = None
            if os.WIFSIGNALED(status) and os.WTERMSIG(status) in self._signals:
                self._died_at[os.WTERMSIG(status)] = time.monotonic()
                self._start()

    def close(self) -> None:
        if self._pid is not None:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        os.close(self._read_end)
        os.close(self._write_end)

    def _start(self) -> None:
        streams = [
            (os.POSIX_SPAWN_DUP2, self._read_end, 0),
            (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
            (os.POSIX_SPAWN_DUP2, 1, 2),
        ]
        with contextlib.suppress(OSError):
            self._pid = os.posix_spawnp(
                "cat", ["cat"], {}, file_actions=streams, setsigmask=(), setsigdef=self._signals
            )
            resource.prlimit(self._pid, resource.RLIMIT_CORE, (0, 0))


def _is_asleep(pid: int) -> bool:
    """False while it waits for a CPU on which to start or die, and once it has died."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(")")[2].split()[0] not in "RZ"
    except OSError:
        return True
