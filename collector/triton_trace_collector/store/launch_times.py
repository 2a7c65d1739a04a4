"""GPU times of a compile's launches, merged over its processes."""

from collections import Counter
from collections.abc import Collection

from triton_trace_collector.model.launches import Bucket, LaunchTimes, Reading
from triton_trace_collector.store.attributes import Attributes
from triton_trace_collector.store.statements import FirstLaunch, Totals
from triton_trace_proto import histogram
from triton_trace_proto.names import launches as names

READINGS: tuple[Reading, ...] = ("exact", "busy", "idle")  # the best first


def reading_of(known: Attributes) -> Reading | None:
    reading: Reading | None = known.get(names.READING)
    return reading if reading in READINGS else None


def launch_times(totals: Collection[Totals], first: Collection[FirstLaunch], *, buckets: bool) -> LaunchTimes | None:
    """The summaries include the first launches, which stand in only for a kind of reading that no summary has yet."""
    for reading in READINGS:
        counts = _counts(totals, first, reading)
        if counts:
            break
    else:
        return None
    ordered = sorted(counts.items())
    samples = counts.total()
    p50, p90, p99 = (_percentile_us(ordered, samples * share) for share in (0.5, 0.9, 0.99))
    return LaunchTimes(
        reading=reading,
        samples=samples,
        mean_us=sum(histogram.middle_ns(index) * count for index, count in ordered) / samples / 1000,
        p50_us=p50,
        p90_us=p90,
        p99_us=p99,
        histogram=[_bucket(index, count) for index, count in ordered] if buckets else [],
        idle_samples=0 if reading == "idle" else _counts(totals, first, "idle").total(),
    )


def _counts(totals: Collection[Totals], first: Collection[FirstLaunch], reading: Reading) -> Counter[int]:
    counts: Counter[int] = Counter()
    for process in totals:
        pairs = process.histograms.get(reading)
        if pairs:
            for index, count in zip(pairs[::2], pairs[1::2], strict=True):
                if count:
                    counts[index] += count
    if not counts:
        for launch in first:
            if launch.reading == reading and launch.gpu_time_ns is not None and not launch.benchmark:
                counts[histogram.bucket(launch.gpu_time_ns)] += 1
    return counts


def _percentile_us(ordered: list[tuple[int, int]], rank: float) -> float:
    seen = 0
    for index, count in ordered:
        seen += count
        if seen >= rank:
            return histogram.middle_ns(index) / 1000
    raise AssertionError("the rank is past the samples")


def _bucket(index: int, count: int) -> Bucket:
    low, high = histogram.bounds_ns(index)
    return Bucket(low_us=low / 1000, high_us=high / 1000, count=count)
