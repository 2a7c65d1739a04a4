"""Counts compiles as their rows change. A span that is sent twice changes no row, and so counts once."""

import re
import threading
from collections import deque
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Histogram

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.jobs.warm_up import after_warm_up
from triton_trace_collector.model.compiles import Compile, is_from_own_job
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.server.metrics.kernels import KernelFigures
from triton_trace_collector.store.records import Change
from triton_trace_proto import backends

_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 180, 600)
_STAGES = ("options", *backends.STAGES, "load", "other")
_SETTLED_PASSES = ("verified", "diverged", "unverified", "inline", "failed")
# Compiles that wait for `check_warm_up`, which runs only at a scrape. Past the limit the oldest are dropped.
_MAX_UNCHECKED = 50_000


def add_series(metric: Counter | Histogram, *label_values: str) -> None:
    """Create a series at 0 for each value of a metric's label, or Prometheus would miss its first increase."""
    for value in label_values:
        metric.labels(value)


class CompileCounts:
    def __init__(self, registry: CollectorRegistry) -> None:
        self._kernels = KernelFigures()
        registry.register(self._kernels)
        self._seconds = Histogram(
            "triton_trace_compile_seconds", "Compiles, by their time.", ["cache"], registry=registry, buckets=_SECONDS
        )
        self._failures = Counter(
            "triton_trace_compile_failures",
            "Compiles that failed or crashed, apart from an autotuner's candidates.",
            ["status", "stage"],
            registry=registry,
        )
        self._passes = Counter(
            "triton_trace_compile_passes", "Compiles, by how their passes were settled.", ["state"], registry=registry
        )
        self._after_warm = Counter(
            "triton_trace_compiles_after_warm", 'Compiles after mark("warm").', registry=registry
        )
        self._slowdowns = Counter(
            "triton_trace_slowdowns", "Times that a compile's launches became slower in one process.", registry=registry
        )
        add_series(self._seconds, "hit", "miss")
        add_series(self._passes, *_SETTLED_PASSES)
        for stage in _STAGES:
            self._failures.labels("failed", stage)
            self._failures.labels("crashed", stage)
        self._unchecked: deque[Compile] = deque(maxlen=_MAX_UNCHECKED)
        self._lock = threading.Lock()

    def count(self, changes: Iterable[Change]) -> None:
        for change in changes:
            before, after = change.before, change.after
            if not is_from_own_job(after) or not _has_ended(after):
                continue
            if before is None or before.imported or not _has_ended(before):
                before = None
                self._count_end(after)
            if _counts_as_failure(after) and not (before and _counts_as_failure(before)):
                stage = after.stage if after.stage in _STAGES else "other"
                self._failures.labels(after.status, stage).inc(exemplar=_exemplar(after))
                self._kernels.add(after.kernel, "failures")
            if after.passes_state in _SETTLED_PASSES and after.passes_state != (before and before.passes_state):
                self._passes.labels(after.passes_state).inc(exemplar=_exemplar(after))
            if after.spill_store_bytes and not (before and before.spill_store_bytes):
                self._kernels.add(after.kernel, "spilling_compiles")
                self._kernels.set(after.kernel, "spill_store_bytes", after.spill_store_bytes)
            self._count_launches(before, after)
            if after.slowdown and (new := after.slowdown.number - _slowdowns(before)) > 0:
                self._slowdowns.inc(new, _exemplar(after))
                self._kernels.add(after.kernel, "slowdowns", new)

    def check_warm_up(self, reader: Reader) -> None:
        """Count the new compiles that came after mark("warm").

        It runs at a scrape, not at ingest: the mark may have gone to another collector, so it takes a query.
        """
        with self._lock:
            rows, self._unchecked = list(self._unchecked), deque(maxlen=_MAX_UNCHECKED)
        try:
            jobs = grouped(rows, lambda row: row.job or "").items()
            late = [row for job, of_job in jobs for row in after_warm_up(reader.marks(job), of_job)]
        except BaseException:
            with self._lock:
                self._unchecked.extend(rows)
            raise
        for row in late:
            self._after_warm.inc(exemplar=_exemplar(row))
            self._kernels.add(row.kernel, "compiles_after_warm")

    def _count_end(self, row: Compile) -> None:
        self._seconds.labels("hit" if row.cache == "hit" else "miss").observe(row.duration_ms / 1000, _exemplar(row))
        self._kernels.add(row.kernel, "compile_seconds", row.duration_ms / 1000)
        if row.cache != "hit":
            self._kernels.add(row.kernel, "compiles")
        if row.job is not None:
            with self._lock:
                self._unchecked.append(row)

    def _count_launches(self, before: Compile | None, after: Compile) -> None:
        launches, earlier = after.launches or 0, (before and before.launches) or 0
        if launches > earlier:
            self._kernels.add(after.kernel, "launches", launches - earlier)
        if after.gpu_median_us and (seconds := _gpu_seconds(after) - _gpu_seconds(before)) > 0:
            self._kernels.add(after.kernel, "gpu_seconds", seconds)
            self._kernels.set(after.kernel, "gpu_median_seconds", after.gpu_median_us / 1e6)


def _slowdowns(row: Compile | None) -> int:
    return row.slowdown.number if row and row.slowdown else 0


def _has_ended(row: Compile) -> bool:
    return row.status not in ("running", "lost") and row.frontend != "interpreter"


def _counts_as_failure(row: Compile) -> bool:
    """True for a crash, or a failure outside autotuning. An autotuner says too late which failures it expected."""
    return row.status == "crashed" or (row.status == "failed" and not row.rejected and row.autotune is None)


def _gpu_seconds(row: Compile | None) -> float:
    """Return the estimated GPU time of all the compile's launches so far, or 0 if it has no accurate reading."""
    return (row.gpu_total_ms or 0) / 1000 if row and row.gpu_reading in ACCURATE_READINGS else 0


def _exemplar(row: Compile) -> dict[str, str] | None:
    return {"trace_id": row.trace_id} if re.fullmatch(r"[0-9a-f]{32}", row.trace_id) else None
