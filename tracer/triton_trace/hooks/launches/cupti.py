"""TIMING=exact: kernel times from CUPTI, inside graphs too. CUPTI slows launches, so it records in short bursts."""

from __future__ import annotations

import importlib
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from triton_trace.base import guard
from triton_trace.hooks.launches import gpu
from triton_trace.hooks.launches.launch_spans import LaunchSpan, Timing
from triton_trace.hooks.launches.stats import KernelStats

_BURST_LAUNCHES = 1000
_BURST_SECONDS = 0.25
_PAUSE_SECONDS = 20.0
_TIMEOUT_SECONDS = 30.0
_BUFFER_BYTES = 1 << 20
_FLUSH_FORCED = 1


@dataclass(slots=True, eq=False, repr=False)
class _Symbol:
    """CUPTI knows only a kernel's name, which several compiles may share. Launch order tells them apart."""

    launches: list[tuple[KernelStats, LaunchSpan | None]] = field(default_factory=list)
    threads: set[int] = field(default_factory=set)
    records: list[tuple[int, int, int]] = field(default_factory=list)  # correlation id, graph node, nanoseconds

    def timings(self) -> list[Timing]:
        in_order = len(self.threads) == 1 or len({stats for stats, _ in self.launches}) == 1
        if len(self.records) != len(self.launches) or not in_order:
            return [(stats, span, "exact", None) for stats, span in self.launches]
        ordered = zip(self.launches, sorted(self.records), strict=True)
        return [(stats, span, "exact", time if time > 0 else None) for (stats, span), (_, _, time) in ordered]


class CuptiTimer:
    """Use it only under the recorder's lock."""

    def __init__(self) -> None:
        self.is_recording = False
        self._cupti: Any = None
        self._handed_over = False
        self._changed_at = -_PAUSE_SECONDS
        self._launches = 0
        self._symbols: dict[str, _Symbol] = {}
        self._arrived: deque[tuple[str, tuple[int, int, int]]] = deque()

    def start(self, *, is_new: bool) -> bool:
        """Starts a burst if one is due or the kernel or graph `is_new`. Returns whether it did."""
        if self._handed_over or not (is_new or time.monotonic() - self._changed_at > _PAUSE_SECONDS):
            return False
        self._handed_over = True  # stays set if anything below fails
        try:
            if self._cupti is None and not self._attach():
                return False
            self._cupti.activity_enable(self._cupti.ActivityKind.CONCURRENT_KERNEL)
        except Exception as error:
            guard.warn(f"TIMING=exact cannot use CUPTI ({error}), so times are sampled with events.")
            return False
        self._handed_over, self.is_recording = False, True
        self._changed_at, self._launches = time.monotonic(), 0
        return True

    def launched(self, launches: Sequence[tuple[KernelStats, LaunchSpan | None]]) -> None:
        for launch in launches:
            name = self._symbols.setdefault(launch[0].symbol, _Symbol())
            name.launches.append(launch)
            name.threads.add(threading.get_ident())
        self._launches += len(launches)
        self._stop_if_over()

    def stop(self) -> None:
        if self.is_recording:
            self.is_recording, self._changed_at = False, time.monotonic()
            self._cupti.activity_disable(self._cupti.ActivityKind.CONCURRENT_KERNEL)

    def hand_over(self) -> str | None:
        """Leaves CUPTI to a profiler permanently: it serves one client, and a profiler's clock and callbacks stay."""
        self.stop()
        if self._cupti is not None and not self._handed_over:
            self._cupti.activity_flush_all(_FLUSH_FORCED)
        self._handed_over = True
        if self._cupti is None:
            return None
        return next((path for path in gpu.loaded_paths("libcupti.so") if "/triton/" not in path), None)

    def collect(self, *, last: bool) -> list[Timing]:
        self._stop_if_over()
        if last:
            self.hand_over()  # CUPTI must hold no buffer of ours when the interpreter ends
        if self.is_recording or not self._symbols:
            return []
        if not self._handed_over:
            self._cupti.activity_flush_all(0)  # takes what the GPU has finished, without waiting for the rest
        while self._arrived:
            symbol, record = self._arrived.popleft()
            if symbol in self._symbols:
                self._symbols[symbol].records.append(record)
        overdue = self._handed_over or time.monotonic() - self._changed_at > _TIMEOUT_SECONDS
        done = [symbol for symbol, name in self._symbols.items() if overdue or len(name.records) >= len(name.launches)]
        return [timing for symbol in done for timing in self._symbols.pop(symbol).timings()]

    def _stop_if_over(self) -> None:
        if self._launches >= _BURST_LAUNCHES or time.monotonic() - self._changed_at > _BURST_SECONDS:
            self.stop()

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
