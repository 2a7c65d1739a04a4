"""Chooses how a launch is timed: by CUPTI while it records, and otherwise by held events."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from triton_trace.hooks.compat import launches as compat
from triton_trace.hooks.launches import events, gpu

if TYPE_CHECKING:
    from threading import RLock

    from triton_trace.hooks.launches.cupti import CuptiTimer
    from triton_trace.hooks.launches.events import Events, EventTimer
    from triton_trace.hooks.launches.launch_spans import LaunchSpan, Timing
    from triton_trace.hooks.launches.stats import KernelStats


class TimedLaunch:
    """A launch on the slow path, and how it is being timed, if at all."""

    __slots__ = ("by_cupti", "capture_id", "events", "start_ns")

    def __init__(self, start_ns: int) -> None:
        self.start_ns = start_ns
        self.capture_id: int | None = None
        self.events: Events | None = None
        self.by_cupti = False


class Timers:
    """Call `device`, `start`, `stop` and `abandon` from anywhere, and the rest under the recorder's `lock`."""

    def __init__(self, mode: str, lock: RLock) -> None:
        self._mode = mode
        self._lock = lock
        self._searched = False
        self._gpu: gpu.Gpu | None = None
        self._events: EventTimer | None = None
        self._cupti: CuptiTimer | None = None
        if mode == "exact":
            from triton_trace.hooks.launches import cupti

            self._cupti = cupti.CuptiTimer()

    @property
    def cupti_is_recording(self) -> bool:
        return self._cupti is not None and self._cupti.is_recording

    def device(self) -> gpu.Gpu | None:
        if compat.launches_nothing():
            return None
        with self._lock:
            if not self._searched:
                self._searched = True
                self._gpu = gpu.find()
                self._events = (
                    events.EventTimer(self._gpu) if self._gpu and self._mode in ("sampled", "exact") else None
                )
        return self._gpu

    def start(self, launch: TimedLaunch, stream: int, stats: KernelStats, *, due: bool) -> None:
        launch.by_cupti = self.cupti_is_recording
        if due and not launch.by_cupti and self._events is not None:
            launch.events = self._events.start(stream, stats)

    def stop(self, launch: TimedLaunch, stream: int, stats: KernelStats) -> None:
        if launch.events and self._events and not self._events.stop(launch.events, stream, stats):
            launch.events = None

    def abandon(self, launch: TimedLaunch) -> None:
        if launch.events and self._events:
            self._events.release(launch.events)

    def await_time(self, launch: TimedLaunch, stats: KernelStats, span: LaunchSpan | None) -> bool:
        """Returns whether the launch is being timed. If so, a later `collect` yields it."""
        if launch.by_cupti and self._cupti:
            self._cupti.launched([(stats, span)])
        elif launch.events and self._events:
            self._events.wait_for(launch.events, stats, span)
        else:
            return False
        return True

    def await_graph_times(self, kernels: Sequence[KernelStats]) -> None:
        if self._cupti:
            self._cupti.launched([(stats, None) for stats in kernels])

    def start_cupti(self, *, is_new: bool) -> bool:
        """Returns whether this call made CUPTI start recording."""
        return self._cupti is not None and not self._cupti.is_recording and self._cupti.start(is_new=is_new)

    def stop_cupti(self) -> None:
        if self._cupti:
            self._cupti.stop()

    def hand_over_cupti(self) -> str | None:
        """Stops using CUPTI permanently. Returns the path of the copy that was in use, if any."""
        return self._cupti.hand_over() if self._cupti else None

    def collect(self, *, last: bool, capturing: bool) -> Iterator[Timing]:
        if self._events is not None:
            yield from self._events.collect(last=last)
        if self._cupti is not None and (last or not capturing):
            yield from self._cupti.collect(last=last)

    def close(self) -> None:
        if self._events is not None:
            self._events.close()
