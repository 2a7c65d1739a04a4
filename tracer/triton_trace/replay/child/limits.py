"""Limits and measures the CPU and memory of a replay, so that it does not slow the job."""

import contextlib
import os
import resource
from typing import NamedTuple

_MAX_FILE_BYTES = 256 << 20  # the most that a collector takes as one text


class Usage(NamedTuple):
    cpu_seconds: float
    memory_bytes: int
    runnable: bool


def use_idle_priority() -> None:
    """Run only on CPUs that are idle. This holds only in the job's session: Linux gives each session a fair share."""
    try:
        os.sched_setscheduler(0, os.SCHED_IDLE, os.sched_param(0))
    except OSError:
        os.nice(19)


def set_resource_limits() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with contextlib.suppress(ValueError):  # A lower limit is in force.
        resource.setrlimit(resource.RLIMIT_FSIZE, (_MAX_FILE_BYTES, _MAX_FILE_BYTES))
    with contextlib.suppress(OSError), open("/proc/self/oom_score_adj", "w") as file:
        file.write("1000")


def usage(pid: int) -> Usage:
    """Measure a process and its descendants. Memory leaves out cached files, which the kernel can reclaim."""
    try:
        with open(f"/proc/{pid}/stat") as file:
            state, *fields = file.read().rpartition(")")[2].split()
        with open(f"/proc/{pid}/statm") as file:
            _, resident, shared, *_ = map(int, file.read().split())
    except (OSError, ValueError):
        return Usage(0, 0, False)
    seconds = sum(map(int, fields[10:14])) / os.sysconf("SC_CLK_TCK")
    parts = [Usage(seconds, (resident - shared) * resource.getpagesize(), state == "R"), *map(usage, _child_pids(pid))]
    return Usage(sum(p.cpu_seconds for p in parts), sum(p.memory_bytes for p in parts), any(p.runnable for p in parts))


def _child_pids(pid: int) -> list[int]:
    try:
        with open(f"/proc/{pid}/task/{pid}/children") as file:
            return list(map(int, file.read().split()))
    except OSError:  # A kernel built without that file.
        return [int(name) for name in os.listdir("/proc") if name.isdigit() and _parent_pid(name) == pid]


def _parent_pid(pid: str) -> int | None:
    try:
        with open(f"/proc/{pid}/stat") as file:
            return int(file.read().rpartition(")")[2].split()[1])
    except (OSError, IndexError):
        return None
