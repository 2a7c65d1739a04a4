"""The two ways to time a launch, a pair of events or a CUPTI window."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from triton_trace.compat import launches as compat
from triton_trace.hooks.launches import gpu

if TYPE_CHECKING:
    from threading import RLock

    from triton_trace.hooks.launches.children import Child, Timing
    from triton_trace.hooks.launches.events import EventTimer, Pair
    from triton_trace.hooks.launches.exact import ExactTimer
    from triton_trace.hooks.launches.meter import Meter


class Visit:
    """What was decided before a launch."""

    __slots__ = ("capture_id", "exact", "pair", "start_ns")

    def __init__(self, start_ns: int) -> None:
        self.start_ns = start_ns
        self.capture_id: int | None = None
        self.pair: Pair | None = None
        self.exact = False


class Timers:
    """Used under the recorder's `lock`, but for `device`, `start`, `stop` and `abandon`."""

    def __init__(self, mode: str, lock: RLock) -> None:
        self._mode = mode
        self._lock = lock
        self._searched = False
        self._gpu: gpu.Gpu | None = None
        self._events: EventTimer | None = None
        self.exact: ExactTimer | None = None
        if mode == "exact":
            from triton_trace.hooks.launches import exact

            self.exact = exact.ExactTimer()

    @property
    def in_window(self) -> bool:
        return self.exact is not None and self.exact.is_open

    def device(self) -> gpu.Gpu | None:
        if compat.launches_nothing():
            return None
        with self._lock:
            if not self._searched:
                self._searched = True
                from triton_trace.hooks.launches import events

                self._gpu = gpu.find()
                self._events = events.EventTimer(self._gpu) if self._gpu and self._mode != "count" else None
        return self._gpu

    def start(self, visit: Visit, stream: int) -> None:
        if self._events is not None:
            visit.pair = self._events.start(stream)

    def stop(self, visit: Visit, stream: int) -> None:
        if visit.pair and self._events and not self._events.stop(visit.pair, stream):
            visit.pair = None

    def abandon(self, visit: Visit) -> None:
        if visit.pair and self._events:
            self._events.release(visit.pair)

    def follow(self, visit: Visit, meter: Meter, child: Child | None) -> bool:
        """Whether the launch is being timed. `collect` then gives it back, in the end."""
        if visit.exact and self.exact:
            self.exact.launched([(meter, child)])
        elif visit.pair and self._events:
            self._events.wait_for(visit.pair, meter, child)
        else:
            return False
        return True

    def close_window(self) -> None:
        if self.exact:
            self.exact.close()

    def collect(self, *, last: bool, capturing: bool) -> Iterator[Timing]:
        if self._events is not None:
            yield from self._events.collect(last=last)
        if self.exact is not None and (last or not capturing):
            yield from self.exact.collect(last=last)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
