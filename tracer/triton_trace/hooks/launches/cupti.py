"""TIMING=exact: kernel times from CUPTI, inside graphs too. CUPTI slows launches, so it records in short bursts."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from triton_trace.base import clock, guard
from triton_trace.hooks.launches import libcupti
from triton_trace.hooks.launches.launch_spans import LaunchSpan, Timing
from triton_trace.hooks.launches.stats import KernelStats

_BURST_LAUNCHES = 1000
_BURST_SECONDS = 0.25
_PAUSE_SECONDS = 20.0
_TIMEOUT_SECONDS = 30.0
_CLOCK_TOLERANCE_NS = 3600 * 10**9


@dataclass(slots=True, eq=False, repr=False)
class _Symbol:
    """The launches and CUPTI records of one kernel name, which compiles may share. They pair up by order."""

    launches: list[tuple[KernelStats, LaunchSpan | None]] = field(default_factory=list)
    threads: set[int] = field(default_factory=set)
    records: list[libcupti.KernelRecord] = field(default_factory=list)

    def timings(self) -> list[Timing]:
        in_order = len(self.threads) == 1 or len({stats for stats, _ in self.launches}) == 1
        if len(self.records) != len(self.launches) or not in_order:
            return [(stats, span, "exact", None, None) for stats, span in self.launches]
        ordered = zip(self.launches, sorted(self.records), strict=True)
        return [(stats, span, "exact", time if time > 0 else None, None) for (stats, span), (_, _, time, _) in ordered]


class CuptiTimer:
    """Times launches with CUPTI, in bursts. Use it only under the recorder's lock."""

    def __init__(self) -> None:
        self.is_recording = False
        self._cupti: libcupti.Cupti | None = None
        self._handed_over = False
        self._changed_at = -_PAUSE_SECONDS
        self._launches = 0
        self._symbols: dict[str, _Symbol] = {}

    def start(self, *, is_new: bool) -> bool:
        """Starts a burst if one is due or the kernel or graph `is_new`. Returns whether it did."""
        if self._handed_over or not (is_new or time.monotonic() - self._changed_at > _PAUSE_SECONDS):
            return False
        self._handed_over = True  # stays set if anything below fails
        try:
            self._cupti = self._cupti or _attach()
            if self._cupti is None:
                return False
            self._cupti.enable()
        except libcupti.CuptiError as error:
            guard.warn(f"TIMING=exact cannot use CUPTI ({error}), so launches are timed with held events.")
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
        if self.is_recording and self._cupti:
            self.is_recording, self._changed_at = False, time.monotonic()
            self._cupti.disable()

    def hand_over(self) -> str | None:
        """Leaves CUPTI to a profiler permanently: it serves one client, and a profiler's clock and callbacks stay."""
        self.stop()
        if self._cupti is not None and not self._handed_over:
            self._cupti.flush(forced=True)
        self._handed_over = True
        return self._cupti.path if self._cupti else None

    def collect(self, *, last: bool) -> list[Timing]:
        self._stop_if_over()
        if last:
            self.hand_over()  # CUPTI must hold no buffer of ours when the interpreter ends
        if self.is_recording or not self._symbols or self._cupti is None:
            return []
        if not self._handed_over:
            self._cupti.flush(forced=False)
        for record in self._cupti.records():
            if record.name in self._symbols:
                self._symbols[record.name].records.append(record)
        overdue = self._handed_over or time.monotonic() - self._changed_at > _TIMEOUT_SECONDS
        done = [symbol for symbol, name in self._symbols.items() if overdue or len(name.records) >= len(name.launches)]
        return [timing for symbol in done for timing in self._symbols.pop(symbol).timings()]

    def _stop_if_over(self) -> None:
        if self._launches >= _BURST_LAUNCHES or time.monotonic() - self._changed_at > _BURST_SECONDS:
            self.stop()


def _attach() -> libcupti.Cupti | None:
    """Returns None if torch.profiler or torch's CUPTI monitor is using CUPTI, or has used it."""
    is_profiling = getattr(sys.modules.get("torch.autograd.profiler"), "_is_profiler_enabled", False)
    if is_profiling or getattr(sys.modules.get("torch.profiler._cupti_monitor"), "_monitor_singleton", None):
        return None
    cupti = libcupti.find()
    if abs(cupti.timestamp() - clock.now_ns()) > _CLOCK_TOLERANCE_NS:  # both leave a clock of their own behind
        return None
    cupti.register()
    return cupti
