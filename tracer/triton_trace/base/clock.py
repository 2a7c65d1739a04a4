"""The time of day as of this process's start, advanced by a clock that never steps, so no duration is negative."""

import time

# Not time_ns and monotonic_ns, which a job's tests may freeze.
_OFFSET_NS = time.clock_gettime_ns(time.CLOCK_REALTIME) - time.clock_gettime_ns(time.CLOCK_MONOTONIC)


def now_ns() -> int:
    return _OFFSET_NS + time.clock_gettime_ns(time.CLOCK_MONOTONIC)
