"""The time of day as of this process's start, advanced by a clock that never steps, so no duration is negative."""

import time

_OFFSET_NS = time.time_ns() - time.monotonic_ns()


def now_ns() -> int:
    return _OFFSET_NS + time.monotonic_ns()
