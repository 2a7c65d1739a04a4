"""One compile's launch counts and GPU times in this process."""

import itertools
import operator
import time
from collections import Counter
from collections.abc import Iterator
from typing import Literal

from triton_trace.hooks.compiles import CompileRef
from triton_trace_proto import histogram

Reading = Literal["exact", "busy", "idle"]
READINGS_BEST_FIRST: tuple[Reading, ...] = ("exact", "busy", "idle")

_NO_PERMITS: Iterator[bool] = itertools.repeat(True, 0)
_LONGEST_GAP = 8192
_GOLDEN = 0.6180339887


class Meter:
    """An ordinary launch only takes one of `permits`. That is one C call, so no thread can come between reading
    and counting. A launch that finds none goes to the recorder, under whose lock all else here is changed.
    """

    # In a training step each launch finds its meter out of the CPU's cache, and a dict would be another miss or two.
    __slots__ = (
        "_counted",
        "_sampled_at",
        "_samples",
        "children",
        "complete",
        "final_totals",
        "first_launch_ns",
        "histograms",
        "in_benchmarks",
        "in_graphs",
        "next_sample",
        "permits",
        "ref",
        "reported",
        "symbol",
        "window_readings",
    )

    def __init__(self, ref: CompileRef, symbol: str) -> None:
        self.ref = ref
        self.symbol = symbol
        self.reset()

    def reset(self) -> None:
        self.permits = _NO_PERMITS
        self._counted = 0  # unused permits included
        self.in_graphs = 0
        self.in_benchmarks = 0
        self.complete = True  # false once a launch may have been missed
        self.children = 0
        self.first_launch_ns = 0
        self.reported = (0, 0)  # `totals` when the last window closed
        self.final_totals: tuple[int, int] | None = None  # `totals` when the kernel went; a graph may outlive it
        self.histograms: dict[Reading, Counter[int]] = {}
        self.window_readings: dict[Reading, list[int]] = {}
        self.next_sample = 0  # a value of `direct`
        self._samples = 0
        self._sampled_at = (0, 0.0, 0.0)

    @property
    def direct(self) -> int:
        """Launches outside graphs and benchmarks."""
        return self._counted - operator.length_hint(self.permits)

    @property
    def totals(self) -> tuple[int, int]:
        return self.direct + self.in_graphs, self.in_benchmarks

    def count(self, launches: int) -> None:
        self._counted += launches

    def grant(self) -> None:
        """Lets the launches before the next sample pass."""
        self.revoke()
        launches = max(self.next_sample - self._counted, 0)
        self._counted += launches
        self.permits = itertools.repeat(True, launches)

    def revoke(self) -> None:
        unused = sum(self.permits)  # used up, not just replaced: another thread may hold them already
        self._counted -= unused

    def plan_sample(self, interval: float) -> None:
        """Aims the next sample `interval` seconds of work ahead, at the rate of launches since the last."""
        direct, wall, cpu = now = self.direct, time.monotonic(), time.process_time()
        before, wall_before, cpu_before = self._sampled_at
        # Time asleep earns no samples, or a job that works in bursts would pay for them all in its bursts.
        worked = max(min(wall - wall_before, cpu - cpu_before), 1e-9)
        launches = direct - before if self._samples else 1
        # The gap grows by steps, since a burst says little about the rate.
        gap = min(launches * interval / worked, launches * 8, _LONGEST_GAP)
        self._samples += 1
        self._sampled_at = now
        # Uneven gaps, or a kernel that every layer launches would always be sampled in the same layer.
        self.next_sample = direct + int(gap * (0.5 + self._samples * _GOLDEN % 1))

    def add_reading(self, reading: Reading, nanoseconds: int) -> None:
        self.histograms.setdefault(reading, Counter())[histogram.bucket(nanoseconds)] += 1
        self.window_readings.setdefault(reading, []).append(nanoseconds)


def unlimited() -> Meter:
    """For a kernel that is not traced: its launches never run out of permits, and nobody reads them."""
    meter = Meter(CompileRef("", "", None), "")
    meter.permits = itertools.repeat(True)
    return meter
