"""Ranks a job's kernels by their time on the GPU."""

import heapq
from collections import defaultdict

from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.report import KernelTime

_KERNELS = 10


def kernels_by_gpu_time(view: JobView) -> list[KernelTime]:
    """Return the ten kernels with the most GPU time, from accurate readings only."""
    totals_ms = defaultdict[str, float](float)
    for row in view.rows:
        if row.gpu_reading in ACCURATE_READINGS:
            totals_ms[row.kernel] += row.gpu_total_ms or 0
    busiest = heapq.nlargest(_KERNELS, totals_ms, key=totals_ms.__getitem__)
    return [_kernel_time(view.by_kernel[kernel], totals_ms[kernel]) for kernel in busiest]


def _kernel_time(rows: list[Compile], total_ms: float) -> KernelTime:
    timed = [row for row in rows if row.gpu_reading in ACCURATE_READINGS]
    return KernelTime(
        kernel=timed[0].kernel,
        gpu_total_ms=total_ms,
        launches=sum(row.launches or 0 for row in timed),
        reading="exact" if all(row.gpu_reading == "exact" for row in timed) else "held",
        compile_id=max(timed, key=lambda row: row.gpu_total_ms or 0).id,
    )
