"""The launches captured in each CUDA graph. A replay runs no Python per kernel, so it is counted from this list."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING

from triton_trace.hooks.launches.launch_spans import LaunchSpan
from triton_trace.hooks.launches.stats import KernelStats

if TYPE_CHECKING:
    from triton_trace.hooks.launches.history import Entry, Replay
    from triton_trace.hooks.launches.log import LaunchLog

_PERMITS = 4096


class Capture:
    def __init__(self) -> None:
        self.launches: list[KernelStats] = []
        self.entries: list[Entry] = []
        self.latest: Replay | None = None  # the history's item for a replay on the stream that was last used
        self.permits: Iterator[bool] = iter(())  # as in KernelStats
        self.replays = 0  # unused permits included
        self.counted = 0  # the replays that are already in the kernels' stats
        self._first_launches: dict[KernelStats, LaunchSpan] = {}

    def add(self, stats: KernelStats, entry: Entry | None, first: LaunchSpan | None) -> None:
        self.launches.append(stats)
        if entry:
            self.entries.append(entry)
        if first is not None:
            self._first_launches.setdefault(stats, first)

    def take_first_launches(self) -> list[tuple[KernelStats, LaunchSpan]]:
        """The spans of kernels that had never run when they were captured."""
        taken, self._first_launches = self._first_launches, {}
        return list(taken.items())


class Captures:
    """All graphs of the process. Change it only under the recorder's lock."""

    def __init__(self) -> None:
        self._open: dict[int, Capture] = {}  # by the driver's id, which all the streams of a capture share
        self.by_graph: weakref.WeakKeyDictionary[object, Capture] = weakref.WeakKeyDictionary()
        self._uncounted: set[Capture] = set()

    @property
    def any_open(self) -> bool:
        return bool(self._open)

    def open(self, graph: object, capture_id: int) -> None:
        self._open[capture_id] = self.by_graph[graph] = Capture()

    def close(self, graph: object) -> None:
        capture = self.by_graph.get(graph)
        self._open = {capture_id: other for capture_id, other in self._open.items() if other is not capture}

    def add(self, capture_id: int, stats: KernelStats, entry: Entry | None, first: LaunchSpan | None) -> bool:
        """Adds a launch to an open capture. Returns False if the tracer did not see that capture begin."""
        if (capture := self._open.get(capture_id)) is not None:
            capture.add(stats, entry, first)
        return capture is not None

    def replayed(self, capture: Capture) -> None:
        capture.replays += 1
        self._uncounted.add(capture)

    def grant_permits(self, capture: Capture) -> None:
        """Lets replays take the fast path until the next `count_replays`."""
        capture.replays += _PERMITS - sum(capture.permits)
        capture.permits = itertools.repeat(True, _PERMITS)
        self._uncounted.add(capture)

    def count_replays(self, log: LaunchLog) -> None:
        """Adds new replays to the kernels' stats. Deferring this makes a replay's cost independent of its size."""
        while self._uncounted:
            capture = self._uncounted.pop()
            capture.replays -= sum(capture.permits)
            replays, capture.counted = capture.replays - capture.counted, capture.replays
            for stats in capture.launches:
                stats.in_graphs += replays
                log.mark_changed(stats)
