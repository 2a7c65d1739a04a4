"""True device times from CUPTI, inside graphs too. It slows launches, so it is on for short windows only."""

from __future__ import annotations

import importlib
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from triton_trace import guard
from triton_trace.hooks.launches import gpu
from triton_trace.hooks.launches.children import Child, Timing
from triton_trace.hooks.launches.meter import Meter

_WINDOW_LAUNCHES = 1000
_WINDOW_SECONDS = 0.25
_PAUSE_SECONDS = 20.0
_PATIENCE_SECONDS = 30.0
_BUFFER_BYTES = 1 << 20
_FLUSH_FORCED = 1


@dataclass(slots=True, eq=False, repr=False)
class _Name:
    """CUPTI names a kernel, and several compiles may share the name. They are told apart by the order of launch."""

    launches: list[tuple[Meter, Child | None]] = field(default_factory=list)
    threads: set[int] = field(default_factory=set)
    records: list[tuple[int, int, int]] = field(default_factory=list)  # correlation id, graph node, nanoseconds

    def timings(self) -> list[Timing]:
        in_order = len(self.threads) == 1 or len({meter for meter, _ in self.launches}) == 1
        if len(self.records) != len(self.launches) or not in_order:
            return [(meter, child, "exact", None) for meter, child in self.launches]
        ordered = zip(self.launches, sorted(self.records), strict=True)
        return [(meter, child, "exact", time if time > 0 else None) for (meter, child), (_, _, time) in ordered]


class ExactTimer:
    """Used under the recorder's lock. Once it has given way, sampled events do its work."""

    def __init__(self) -> None:
        self.is_open = False
        self._cupti: Any = None
        self._given_way = False
        self._changed_at = -_PAUSE_SECONDS
        self._launches = 0
        self._names: dict[str, _Name] = {}
        self._arrived: deque[tuple[str, tuple[int, int, int]]] = deque()

    def open(self, *, is_new: bool) -> bool:
        """Begins a window if one is due, or for a kernel or graph that `is_new`."""
        if self._given_way or not (is_new or time.monotonic() - self._changed_at > _PAUSE_SECONDS):
            return False
        self._given_way = True  # stands if anything below fails
        try:
            if self._cupti is None and not self._attach():
                return False
            self._cupti.activity_enable(self._cupti.ActivityKind.CONCURRENT_KERNEL)
        except Exception as error:
            guard.warn(f"TIMING=exact cannot use CUPTI ({error}), so times are sampled with events.")
            return False
        self._given_way, self.is_open = False, True
        self._changed_at, self._launches = time.monotonic(), 0
        return True

    def launched(self, launches: Sequence[tuple[Meter, Child | None]]) -> None:
        for launch in launches:
            name = self._names.setdefault(launch[0].symbol, _Name())
            name.launches.append(launch)
            name.threads.add(threading.get_ident())
        self._launches += len(launches)
        self._close_if_over()

    def close(self) -> None:
        if self.is_open:
            self.is_open, self._changed_at = False, time.monotonic()
            self._cupti.activity_disable(self._cupti.ActivityKind.CONCURRENT_KERNEL)

    def give_way(self) -> None:
        """For good: CUPTI has one client, and a profiler leaves its own clock and callbacks behind."""
        self.close()
        if self._cupti is not None and not self._given_way:
            self._cupti.activity_flush_all(_FLUSH_FORCED)
        self._given_way = True

    def library(self) -> str | None:
        """The copy of CUPTI that we have attached."""
        if self._cupti is None:
            return None
        return next((path for path in gpu.loaded_paths("libcupti.so") if "/triton/" not in path), None)

    def collect(self, *, last: bool) -> list[Timing]:
        self._close_if_over()
        if last:
            self.give_way()  # CUPTI must hold no buffer of ours when the interpreter ends
        if self.is_open or not self._names:
            return []
        if not self._given_way:
            self._cupti.activity_flush_all(0)  # takes what the GPU has finished, without waiting for the rest
        while self._arrived:
            symbol, record = self._arrived.popleft()
            if symbol in self._names:
                self._names[symbol].records.append(record)
        overdue = self._given_way or time.monotonic() - self._changed_at > _PATIENCE_SECONDS
        done = [symbol for symbol, name in self._names.items() if overdue or len(name.records) >= len(name.launches)]
        return [timing for symbol in done for timing in self._names.pop(symbol).timings()]

    def _close_if_over(self) -> None:
        if self._launches >= _WINDOW_LAUNCHES or time.monotonic() - self._changed_at > _WINDOW_SECONDS:
            self.close()

    def _attach(self) -> bool:
        if getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False):
            return False
        try:
            cupti = importlib.import_module("cupti.cupti")
        except ImportError:
            guard.warn(
                "TIMING=exact needs NVIDIA's package: `pip install cupti-python`. Times are sampled with events."
            )
            return False
        if abs(cupti.get_timestamp() - time.time_ns()) > 1e9:  # torch.profiler was here, and left its clock
            return False
        cupti.activity_register_callbacks(lambda: (_BUFFER_BYTES, 0), self._receive)
        self._cupti = cupti
        return True

    @guard.guarded
    def _receive(self, activities: Sequence[Any]) -> None:
        """CUPTI may call this on a thread of its own."""
        for each in activities:
            if each.kind == self._cupti.ActivityKind.CONCURRENT_KERNEL:
                nanoseconds = each.end - each.start if each.start else 0
                self._arrived.append((each.name, (each.correlation_id, each.graph_node_id, nanoseconds)))
