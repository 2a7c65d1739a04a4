"""Times a launch with a pair of GPU events, which are read later, once the GPU has passed them."""

import contextlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

from triton_trace.hooks.launches.gpu import Gpu, GpuError
from triton_trace.hooks.launches.launch_spans import LaunchSpan, Timing
from triton_trace.hooks.launches.stats import KernelStats, Reading

_MAX_PAIRS = 2048


@dataclass(slots=True, eq=False, repr=False)
class Pair:
    owner: int
    start: int
    end: int
    busy: bool = False


class EventTimer:
    """`start` and `stop` need no lock: a pair belongs to one thread or one deque at a time."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._free: dict[int, deque[Pair]] = {}
        self._waiting: deque[tuple[Pair, KernelStats, LaunchSpan | None]] = deque()

    def start(self, stream: int) -> Pair | None:
        """The caller has made sure that `stream` is not being captured."""
        if len(self._waiting) >= _MAX_PAIRS:
            return None
        try:
            pair = self._take()
        except GpuError:
            return None
        try:
            self._gpu.record(pair.start, stream)
        except GpuError:
            self.release(pair)
            return None
        return pair

    def stop(self, pair: Pair, stream: int) -> bool:
        try:
            self._gpu.record(pair.end, stream)
            # If the GPU has yet to reach the first event, it will find the kernel and the second event queued
            # behind it, and so no time of the host's lies between the two.
            with self._gpu.relaxed():
                pair.busy = not self._gpu.reached(pair.start)
        except GpuError:
            self.release(pair)
            return False
        return True

    def wait_for(self, pair: Pair, stats: KernelStats, span: LaunchSpan | None) -> None:
        self._waiting.append((pair, stats, span))

    def release(self, pair: Pair) -> None:
        self._free[pair.owner].append(pair)

    def collect(self, *, last: bool) -> list[Timing]:
        """Returns the launches that have ended. With `last`, also the unfinished ones, without a time."""
        timings: list[Timing] = []
        if self._waiting:
            with contextlib.suppress(GpuError), self._gpu.relaxed():
                timings.extend(self._read(last))
        return timings

    def close(self) -> None:
        with contextlib.suppress(GpuError), self._gpu.relaxed():
            for pairs in self._free.values():
                while pairs:
                    pair = pairs.pop()
                    self._gpu.destroy_event(pair.start)
                    self._gpu.destroy_event(pair.end)

    def _read(self, last: bool) -> Iterator[Timing]:
        for _ in range(len(self._waiting)):
            pair, stats, span = waiting = self._waiting.popleft()
            try:
                elapsed = self._gpu.elapsed_ns(pair.start, pair.end)
                if elapsed is None and not last:
                    self._waiting.append(waiting)
                    continue
            except GpuError:
                elapsed = None
            reading: Reading = "busy" if pair.busy else "idle"
            self.release(pair)
            yield stats, span, reading, elapsed

    def _take(self) -> Pair:
        owner = self._gpu.owner()
        try:
            return self._free.setdefault(owner, deque()).pop()
        except IndexError:
            return Pair(owner, self._gpu.create_event(), self._gpu.create_event())
