"""A variant's times and resources, as medians over its compiles."""

import statistics
from collections.abc import Iterable

from triton_trace_collector.analysis.compare.variants import JobVariant
from triton_trace_collector.model.compare import Measure, Metric
from triton_trace_collector.model.launches import ACCURATE_READINGS, Reading

_COMPILE_FIELDS: dict[Metric, str] = {
    "compile-time": "duration_ms",
    "registers": "registers",
    "spills": "spill_store_bytes",
    "shared-memory": "shared_bytes",
}


def measures(old: JobVariant, new: JobVariant) -> dict[Metric, Measure]:
    """Return every metric of two variants."""
    found = {metric: Measure(before=measured(old, metric), after=measured(new, metric)) for metric in _COMPILE_FIELDS}
    return found | {"launch-time": _launch_time(launch_times(old), launch_times(new))}


def measured(item: JobVariant, metric: Metric) -> float | None:
    """Return a metric's median in the newest run that has it. A run with only cache hits has no compile time."""
    for rows in item.history:
        # Neither a cache hit nor a failure is a compile's time.
        usable = (row for row in rows if metric != "compile-time" or (row.cache, row.status) == ("miss", "ok"))
        if (value := _median(getattr(row, _COMPILE_FIELDS[metric]) for row in usable)) is not None:
            return value
    return None


def launch_times(item: JobVariant) -> dict[Reading, float]:
    """Return the median GPU time by each accurate kind of reading, the best kind first."""
    medians = {
        reading: _median(row.gpu_median_us for row in item.history[0] if row.gpu_reading == reading)
        for reading in ACCURATE_READINGS
    }
    return {reading: median for reading, median in medians.items() if median is not None}


def _launch_time(old: dict[Reading, float], new: dict[Reading, float]) -> Measure:
    """Return GPU times from one kind of reading: held and exact ones can differ by a microsecond."""
    readings = [each for each in old if each in new] or [each for each in ACCURATE_READINGS if each in old | new]
    return Measure(before=old.get(readings[0]), after=new.get(readings[0])) if readings else Measure()


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return statistics.median_low(known) if known else None
