"""The buckets of GPU-time histograms: 32 per doubling, so that a bucket is 2.2% wide at any scale."""

import math

_PER_DOUBLING = 32


def bucket(nanoseconds: float) -> int:
    return math.floor(math.log2(max(nanoseconds, 1.0)) * _PER_DOUBLING)


def bounds_ns(index: int) -> tuple[float, float]:
    return 2 ** (index / _PER_DOUBLING), 2 ** ((index + 1) / _PER_DOUBLING)


def middle_ns(index: int) -> float:
    return 2 ** ((index + 0.5) / _PER_DOUBLING)
