"""GPU times of a compile's launches, merged over its processes."""

import bisect
import functools
import itertools
import operator
from collections.abc import Collection, Mapping
from typing import get_args

from triton_trace_collector.base.attributes import MAX_COUNT, Attributes
from triton_trace_collector.model.launches import Bucket, LaunchTimes, Reading
from triton_trace_collector.store.facts.payloads import FirstLaunch, Totals
from triton_trace_proto import histogram
from triton_trace_proto.names import launches as names

READINGS: tuple[Reading, ...] = get_args(Reading)  # the best first
_MAX_BUCKET = 2048  # 2**64 ns


def reading_of(known: Attributes) -> Reading | None:
    return known_reading(known.get(names.READING))


def known_reading(word: object) -> Reading | None:
    return next((reading for reading in READINGS if reading == word), None)


def valid_histograms(sent: Mapping[str, list[int]]) -> dict[Reading, list[int]]:
    """Return a summary's histograms, each a flat list of (bucket, count) pairs, without the malformed ones."""
    return {
        reading: pairs
        for reading in READINGS
        if (pairs := sent.get(reading)) and len(pairs) % 2 == 0
        if min(pairs) >= 0 and max(pairs) <= MAX_COUNT and max(pairs[::2]) <= _MAX_BUCKET
    }


def launch_times(totals: Collection[Totals], first: Collection[FirstLaunch]) -> LaunchTimes | None:
    """Summarize GPU times. First launches are used only for a kind of reading that no summary has yet."""
    readings = Readings.best(totals, first)
    if readings is None:
        return None
    idle = None if readings.reading == "idle" else Readings.of("idle", totals, first)
    return LaunchTimes(
        reading=readings.reading,
        samples=readings.samples,
        mean_us=readings.mean_us(),
        p50_us=readings.percentile_us(0.5),
        p90_us=readings.percentile_us(0.9),
        p99_us=readings.percentile_us(0.99),
        histogram=list(map(_bucket, readings.buckets, readings.counts)),
        idle_samples=idle.samples if idle else 0,
    )


class Readings:
    """A histogram of one kind of reading."""

    def __init__(self, reading: Reading, pairs: list[int]) -> None:
        merged = dict.fromkeys(sorted(pairs[::2]), 0)
        for bucket, count in zip(pairs[::2], pairs[1::2], strict=True):
            merged[bucket] += count
        self.reading, self.buckets, self.counts = reading, list(merged), list(merged.values())
        self.samples = sum(self.counts)

    @classmethod
    def of(cls, reading: Reading, totals: Collection[Totals], first: Collection[FirstLaunch]) -> "Readings | None":
        pairs: list[int] = []
        for process in totals:
            pairs += process.histograms.get(reading, ())
        if not pairs:
            for launch in first:
                if launch.reading == reading and launch.gpu_time_ns is not None and not launch.benchmark:
                    pairs += histogram.bucket(launch.gpu_time_ns), 1
        return cls(reading, pairs) if any(pairs[1::2]) else None

    @classmethod
    def best(cls, totals: Collection[Totals], first: Collection[FirstLaunch]) -> "Readings | None":
        """Return the histogram of the most accurate kind of reading that has samples."""
        return next(filter(None, (cls.of(reading, totals, first) for reading in READINGS)), None)

    def mean_us(self) -> float:
        return float(sum(map(operator.mul, map(_middle_us, self.buckets), self.counts))) / self.samples

    def percentile_us(self, share: float) -> float:
        place = bisect.bisect_left(list(itertools.accumulate(self.counts)), self.samples * share)
        return _middle_us(self.buckets[place])


@functools.cache
def _middle_us(bucket: int) -> float:
    return histogram.middle_ns(bucket) / 1000


def _bucket(index: int, count: int) -> Bucket:
    low, high = histogram.bounds_ns(index)
    return Bucket(low_us=low / 1000, high_us=high / 1000, count=count)
