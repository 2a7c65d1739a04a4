"""Reads the job's cgroup to decide whether there is CPU and memory to spare for replay."""

import time
from collections.abc import Iterator
from pathlib import Path

_THROTTLE_MEMORY_SECONDS = 5.0


class Pressure:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._throttled_periods = self._count_throttled()
        self._throttled_until = 0.0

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
