"""Ranks a job's kernels by their time on the GPU."""

import heapq

from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.report import KernelTime

_KERNELS = 10


def kernels_by_gpu_time(view: JobView) -> list[KernelTime]:
    """Return the ten kernels with the most GPU time, from accurate readings only."""
    kernels = []
    for kernel, rows in view.by_kernel.items():
        timed = [row for row in rows if row.gpu_reading in ACCURATE_READINGS]
        if timed:
            kernels.append(
                KernelTime(
                    kernel=kernel,
                    gpu_total_ms=sum(row.gpu_total_ms or 0 for row in timed),
                    launches=sum(row.launches or 0 for row in timed),
                    reading="exact" if all(row.gpu_reading == "exact" for row in timed) else "held",
                    compile_id=max(timed, key=lambda row: row.gpu_total_ms or 0).id,
                )
            )
    return heapq.nlargest(_KERNELS, kernels, key=lambda kernel: kernel.gpu_total_ms)
