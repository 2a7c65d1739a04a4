"""One compile's launch counts and GPU times in this process."""

import itertools
import operator
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.recording.callers import CallSite
from triton_trace_proto import histogram

if TYPE_CHECKING:
    from triton_trace.hooks.launches.slowdowns import SlowdownDetector

Reading = Literal["exact", "held"]
READINGS_BEST_FIRST: tuple[Reading, ...] = ("exact", "held")

Sizes = tuple[int, ...]
"""A launch's grid, followed by its integer arguments."""

_NO_PERMITS: Iterator[bool] = itertools.repeat(True, 0)
_LONGEST_GAP = 32_768
_GOLDEN_RATIO = 0.6180339887


class KernelStats:
    """A kernel's launch counts and times. The fast path counts by taking an item from `permits`, atomically.

    When the permits run out, the launch goes to the recorder. Everything else here changes under the recorder's lock.
    """

    # Slots, because a training step finds each kernel's stats out of the CPU cache and a dict would add misses.
    __slots__ = (
        "_counted",
        "_sampled_at",
        "_samples",
        "_unweighed",
        "_weighed",
        "asked_ns",
        "call_sites",
        "complete",
        "final_totals",
        "first_launch_ns",
        "histograms",
        "holds",
        "in_benchmarks",
        "in_graphs",
        "integer_names",
        "largest",
        "missed_holds",
        "next_sample",
        "permits",
        "read_ns",
        "ref",
        "reported",
        "sample",
        "slowdowns",
        "spans",
        "symbol",
        "unranked_limit",
        "window_readings",
    )

    def __init__(self, ref: CompileRef, symbol: str) -> None:
        self.ref = ref
        self.symbol = symbol
        self.integer_names: Sequence[str] = ()
        self.permits = _NO_PERMITS
        self.reset()

    def reset(self) -> None:
        sum(self.permits)  # uses them up, since launchers hold them too
        self._counted = 0  # unused permits included
        self.in_graphs = 0
        self.in_benchmarks = 0
        self.complete = True  # false once a launch may have been missed
        self.spans = 0
        self.first_launch_ns = 0
        self.reported = (0, 0)  # `totals` when the last window closed
        self.final_totals: tuple[int, int] | None = None  # `totals` when the kernel was freed; a graph may outlive it
        self.histograms: dict[Reading, Counter[int]] = {}
        self.window_readings: dict[Reading, list[int]] = {}
        self.next_sample = 0  # a value of `direct`
        self.read_ns = 0  # when it last got a reading
        self.asked_ns = 0  # when a sample was last asked for out of turn
        self.slowdowns: SlowdownDetector | None = None
        self.holds = 0
        self.missed_holds = 0  # those that ended before the host had queued the launch
        self.largest: list[Sizes] = []
        self.unranked_limit = 0  # above 0 while its sizes keep changing: see History
        # Too costly for every launch, so these two come from first launches and samples.
        self.call_sites: dict[CallSite, None] = {}
        self.sample: dict[str, object] | None = None
        self._samples = 0
        self._unweighed: list[int] = []  # the readings since the last call of `mean_ns`
        self._weighed = (0, 0)  # the launches before those, and their estimated time in ns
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
        """Grants a permit to each launch before the next sampled one."""
        self.revoke()
        launches = max(self.next_sample - self._counted, 0)
        self._counted += launches
        self.permits = itertools.repeat(True, launches)

    def revoke(self) -> None:
        unused = sum(self.permits)  # drained, not replaced: another thread may already hold this iterator
        self._counted -= unused

    def plan_sample(self, interval: float) -> None:
        """Chooses the launch to time next: about `interval` seconds of work ahead, at the recent launch rate."""
        direct, wall, cpu = now = self.direct, time.monotonic(), time.process_time()
        before, wall_before, cpu_before = self._sampled_at
        # Sleep does not count, or a job that works in bursts would take all its samples during the bursts.
        worked = max(min(wall - wall_before, cpu - cpu_before), 1e-9)
        launches = direct - before if self._samples else 1
        # The gap grows gradually, since one burst says little about the rate.
        gap = min(launches * interval / worked, launches * 8, _LONGEST_GAP)
        self._samples += 1
        self._sampled_at = now
        # The gaps vary, or a kernel that every layer launches would always be timed in the same layer.
        self.next_sample = direct + int(gap * (0.5 + self._samples * _GOLDEN_RATIO % 1))

    def add_reading(self, reading: Reading, nanoseconds: int) -> None:
        self.histograms.setdefault(reading, Counter())[histogram.bucket(nanoseconds)] += 1
        self.window_readings.setdefault(reading, []).append(nanoseconds)
        self._unweighed.append(nanoseconds)

    def mean_ns(self) -> int | None:
        """Estimates a launch's mean time. The readings since the last call stand for the launches since then.

        The plain mean of all readings would be too high after a slowdown, since samples are spaced in time.
        """
        launches, total_ns = self._weighed
        if self._unweighed and (new := self.totals[0] - launches) > 0:
            total_ns += new * sum(self._unweighed) // len(self._unweighed)
            launches += new
            self._weighed, self._unweighed = (launches, total_ns), []
        return total_ns // launches if launches else None


def untraced_stats() -> KernelStats:
    """Stats for a kernel that is not traced: the permits never run out, and nothing reads them."""
    stats = KernelStats(CompileRef("", "", None), "")
    stats.permits = itertools.repeat(True)
    return stats


class Signature(NamedTuple):
    """What a launcher takes: the grid's three sizes, the stream, and from `first_argument` on the kernel's `names`."""

    stats: KernelStats
    names: Sequence[str]
    first_argument: int
    integers: Sequence[Sequence[int]]  # for each integer argument: its position in `names`, then its indices in tuples
