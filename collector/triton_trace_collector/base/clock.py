"""The collector's clock. It alone decides about liveness, leases and retention, since senders' clocks may be wrong."""

import time


def now_us() -> int:
    return time.time_ns() // 1000
