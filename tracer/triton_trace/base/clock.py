"""A wall clock that is read once at start and then advances monotonically, so that no duration is negative."""

import time

# Not time_ns and monotonic_ns, which a job's tests may freeze.
_OFFSET_NS = time.clock_gettime_ns(time.CLOCK_REALTIME) - time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def now_ns() -> int:
    return _OFFSET_NS + time.clock_gettime_ns(time.CLOCK_MONOTONIC)
