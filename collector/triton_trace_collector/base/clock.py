"""The receiver's clock, which alone decides about liveness, leases and retention."""

import time


def now_us() -> int:
    return time.time_ns() // 1000
