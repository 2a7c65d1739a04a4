"""Times a launch with held events.

Plain events around a launch mostly measure the host: an idle GPU passes the first event at once, and then waits for
the host to queue the kernel. So a short sleep is queued on the stream first, the hold. While it lasts, the host queues

    hold | baseline event | start event | kernel | end event

and the GPU then runs all of it back to back. A reading counts only if the hold outlasted the queueing. The first two
events have nothing between them, and so measure what events cost on this device.
"""

import contextlib
import time
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from triton_trace.hooks.launches.gpu import Gpu, GpuError
from triton_trace.hooks.launches.launch_spans import LaunchSpan, Timing
from triton_trace.hooks.launches.stats import KernelStats

_MAX_WAITING = 2048
_HOLD_US = 100
_FIRST_HOLD_US = 1000  # a kernel's first launch is slow on the host, and may be its only one outside a CUDA graph
_MAX_HOLD_US = 1600
_PROCESS_FIRST_HOLD_US = 20_000  # a process's first launch can take 4 ms even on an idle host
_SAMPLE_COST_US = 250  # besides the hold: waking the driver's thread, and our own code

# A kernel's first launches are always timed, so that short jobs get times. The rest must fit into the budget.
ALWAYS_TIMED = 8
_BUDGET_SHARE = 0.001
_MAX_SAVED_US = 10_000

_BASELINES_KEPT = 16
_SHORTEST_KERNEL_NS = 500  # what an empty kernel takes


class Events(NamedTuple):
    owner: int
    baseline: int
    start: int
    end: int


class EventTimer:
    """Times launches with GPU events. `start` and `stop` need no lock: a set of events has one owner at a time."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._free: dict[int, deque[Events]] = {}
        self._waiting: deque[tuple[Events, KernelStats, LaunchSpan | None, dict[str, object] | None]] = deque()
        self._baselines: dict[int, deque[int]] = {}
        self._budget_us, self._budget_at = float(_MAX_SAVED_US), time.monotonic()

    def start(self, stream: int, stats: KernelStats) -> Events | None:
        """Returns None if this launch will not be timed. The caller has checked that `stream` is not being captured."""
        hold_us = min(_HOLD_US << stats.missed_holds, _MAX_HOLD_US) if stats.holds else _FIRST_HOLD_US
        if len(self._waiting) >= _MAX_WAITING or (stats.holds >= ALWAYS_TIMED and not self._spend(hold_us)):
            return None
        if not self._free:
            hold_us = _PROCESS_FIRST_HOLD_US
        stats.holds += 1
        try:
            events = self._take()
        except GpuError:
            return None
        try:
            self._gpu.hold(events.owner, stream, hold_us)
            self._gpu.record(events.baseline, stream)
            self._gpu.record(events.start, stream)
        except GpuError:
            self.release(events)
            return None
        return events

    def stop(self, events: Events, stream: int, stats: KernelStats) -> bool:
        """Returns whether the reading will be good. If not, the kernel's next hold is twice as long."""
        with contextlib.suppress(GpuError):
            self._gpu.record(events.end, stream)
            with self._gpu.relaxed():
                if not self._gpu.reached(events.baseline):
                    return True
            stats.missed_holds += _HOLD_US << stats.missed_holds < _MAX_HOLD_US
        self.release(events)
        return False

    def wait_for(self, events: Events, stats: KernelStats, span: LaunchSpan | None) -> None:
        self._waiting.append((events, stats, span, stats.sample))

    def release(self, events: Events) -> None:
        self._free[events.owner].append(events)

    def collect(self, *, last: bool) -> list[Timing]:
        """Returns the launches that have ended. With `last`, also the unfinished ones, without a time."""
        timings: list[Timing] = []
        if self._waiting:
            with contextlib.suppress(GpuError), self._gpu.relaxed():
                timings.extend(self._read(last))
        return timings

    def close(self) -> None:
        with contextlib.suppress(GpuError), self._gpu.relaxed():
            for free in self._free.values():
                while free:
                    for event in free.pop()[1:]:
                        self._gpu.destroy_event(event)

    def _spend(self, hold_us: int) -> bool:
        now = time.monotonic()
        earned = max(now - self._budget_at, 0) * 1e6 * _BUDGET_SHARE
        self._budget_us, self._budget_at = min(self._budget_us + earned, _MAX_SAVED_US), now
        if self._budget_us < 0:
            return False
        self._budget_us -= hold_us + _SAMPLE_COST_US
        return True

    def _read(self, last: bool) -> Iterator[Timing]:
        for _ in range(len(self._waiting)):
            events, stats, span, sample = waiting = self._waiting.popleft()
            nanoseconds = None
            with contextlib.suppress(GpuError):
                if self._gpu.reached(events.end):
                    nanoseconds = self._kernel_ns(events)
                elif not last:
                    self._waiting.append(waiting)
                    continue
            self.release(events)
            yield stats, span, "held", nanoseconds, sample

    def _kernel_ns(self, events: Events) -> int:
        baselines = self._baselines.setdefault(events.owner, deque(maxlen=_BASELINES_KEPT))
        baselines.append(self._gpu.elapsed_ns(events.baseline, events.start))
        overhead = min(baselines) + self._gpu.dispatch_ns  # the least, since other work can only add to a baseline
        return max(self._gpu.elapsed_ns(events.start, events.end) - overhead, _SHORTEST_KERNEL_NS)

    def _take(self) -> Events:
        owner = self._gpu.owner()
        try:
            return self._free.setdefault(owner, deque()).pop()
        except IndexError:
            return Events(owner, *(self._gpu.create_event(timed=True) for _ in range(3)))
