"""Reads the host's load and the job's cgroup to decide whether there is CPU and memory to spare for replay."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_THROTTLE_MEMORY_SECONDS = 5.0
_QUOTA_SHARE = 0.75  # Using all of a quota gets the whole cgroup throttled.


class _CpuSample(NamedTuple):
    time: float
    busy_ticks: int  # of the CPUs that this process may run on
    all_ticks: int
    group_seconds: dict[Path, float]  # what each cgroup with a quota has used


class Pressure:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._throttled_periods = self._count_throttled()
        self._throttled_until = 0.0
        self._sample: _CpuSample | None = None

    def spare_cores(self, share: float, at_least_busy: int) -> float:
        """Return how many more cores could have been busy since the last call, within `share` of those allowed.

        Both the affinity and the CPU quotas count. The result is negative if more than that share were busy.
        """
        cpus, quotas = os.sched_getaffinity(0), self._quotas()
        before, now = self._sample, self._sample_cpus(cpus, quotas)
        self._sample = now
        if before is None:
            return 0
        busy = len(cpus) * (now.busy_ticks - before.busy_ticks) / max(now.all_ticks - before.all_ticks, 1)
        spare = [share * len(cpus) - max(busy, at_least_busy)]
        for group, quota in quotas.items():
            used = (now.group_seconds[group] - before.group_seconds.get(group, 0)) / max(now.time - before.time, 1e-6)
            spare.append(min(share, _QUOTA_SHARE) * quota - max(used, at_least_busy))
        return min(spare)

    def throttled(self) -> bool:
        """Whether the cgroup has recently hit its CPU quota. Replay would then slow the job even at idle priority."""
        now, periods = time.monotonic(), self._count_throttled()
        if periods > self._throttled_periods:
            self._throttled_until = now + _THROTTLE_MEMORY_SECONDS
        self._throttled_periods = periods
        return now < self._throttled_until

    def free_bytes(self) -> int | None:
        """Return the available memory: the least that the host or any cgroup limit leaves."""
        free = []
        if (available := _read_counters(self._root / "proc/meminfo").get("MemAvailable:")) is not None:
            free.append(available << 10)
        for group in self._cgroups("memory"):
            stat = _read_counters(group / "memory.stat")
            cached = sum(stat.get(f"total_{kind}_file", stat.get(f"{kind}_file", 0)) for kind in ("active", "inactive"))
            used = _read_number(group / "memory.current") or _read_number(group / "memory.usage_in_bytes") or 0
            limits = (_read_number(group / f"memory.{name}") for name in ("max", "high", "limit_in_bytes"))
            free += [limit - used + cached for limit in limits if limit]
        return min(free, default=None)

    def _quotas(self) -> dict[Path, float]:
        """Return the cores that each cgroup with a CPU quota may use."""
        found = {}
        for group in self._cgroups("cpu"):
            words = _read_text(group / "cpu.max").split()
            words = words or [_read_text(group / f"cpu.cfs_{name}_us").strip() for name in ("quota", "period")]
            if len(words) == 2 and all(word.isdigit() and int(word) for word in words):
                found[group] = int(words[0]) / int(words[1])
        return found

    def _sample_cpus(self, cpus: set[int], quotas: dict[Path, float]) -> _CpuSample:
        names, busy, total = {f"cpu{number}" for number in cpus}, 0, 0
        for row in map(str.split, _read_text(self._root / "proc/stat").splitlines()):
            if row and row[0] in names:
                ticks = list(map(int, row[1:9]))  # user, nice, system, idle, iowait, irq, softirq, steal
                busy, total = busy + sum(ticks) - sum(ticks[3:5]), total + sum(ticks)
        used = {
            group: _read_counters(group / "cpu.stat").get("usage_usec", 0) / 1e6
            or (_read_number(group / "cpuacct.usage") or 0) / 1e9
            for group in quotas
        }
        return _CpuSample(time.monotonic(), busy, total, used)

    def _count_throttled(self) -> int:
        return sum(_read_counters(group / "cpu.stat").get("nr_throttled", 0) for group in self._cgroups("cpu"))

    def _cgroups(self, controller: str) -> Iterator[Path]:
        """Yield the folders of this process's cgroup and of its ancestors, in cgroup version 1 or 2."""
        for line in _read_text(self._root / "proc/self/cgroup").splitlines():
            controllers, _, path = line.partition(":")[2].partition(":")
            if not controllers or controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                yield from (self._root / "sys/fs/cgroup" / controllers / part for part in (group, *group.parents))


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


def _read_number(path: Path) -> int | None:
    return int(text) if (text := _read_text(path).strip()).isdigit() else None


def _read_counters(path: Path) -> dict[str, int]:
    rows = (line.split() for line in _read_text(path).splitlines())
    return {row[0]: int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}
