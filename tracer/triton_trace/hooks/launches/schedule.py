"""Decides when a window of launch summaries ends: soon after a change, and later and later while there is none."""

import os
import zlib

from triton_trace.base import clock

_SECOND = 10**9
MINUTE_NS = 60 * _SECOND
_SHORTEST_NS = 15 * _SECOND  # of a window that a change cuts short, since all kernels of a fleet may change at once
# The number of windows decides what a fleet costs its collectors: see docs/benchmarks/fleet.md.
_SECONDS_AFTER_START = (5, 20, 60, 120, 240, 480)
_SECONDS_AFTER_CHANGE = (20, 120)
_LONGEST_NS = 30 * MINUTE_NS


class Schedule:
    """Begins at a process's first launch. Without `backs_off`, no window is longer than a minute."""

    def __init__(self, *, backs_off: bool) -> None:
        self._backs_off = backs_off
        self._launched_ns = clock.now_ns()
        self._early_ends_ns = _from_now(_SECONDS_AFTER_START)
        self.begin_window()

    @property
    def is_due(self) -> bool:
        return clock.now_ns() >= min(self._end_ns, max(self._launched_ns, self._start_ns) + MINUTE_NS)

    def begin_window(self) -> None:
        self._start_ns = now = clock.now_ns()
        # The ranks of a host end their long windows together, and so share a request. Hosts take turns.
        phase = zlib.crc32(os.fsencode(os.uname().nodename)) * _LONGEST_NS >> 32
        ends = (end for end in self._early_ends_ns if end > now)
        self._end_ns = next(ends, now + _LONGEST_NS - (now - phase) % _LONGEST_NS)
        if not self._backs_off or now - self._launched_ns >= MINUTE_NS:
            self.end_within_a_minute()

    def note_launches(self) -> None:
        """Call it while kernels are launched. A window ends once none has been for a minute."""
        self._launched_ns = clock.now_ns()

    def end_within_a_minute(self) -> None:
        self._end_ns = min(self._end_ns, clock.now_ns() + MINUTE_NS)

    def start_over(self) -> None:
        """Ends this window as soon as it may, and makes the next two short."""
        self._early_ends_ns = _from_now(_SECONDS_AFTER_CHANGE)
        self._end_ns = min(self._end_ns, self._start_ns + _SHORTEST_NS)


def _from_now(seconds: tuple[int, ...]) -> list[int]:
    now = clock.now_ns()
    return [now + each * _SECOND for each in seconds]
