"""Where the time went: compiles after warm-up, slow passes, and kernels on the GPU."""

import heapq
from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.advice import sentences
from triton_trace_collector.analysis.report.recompiles import Causes
from triton_trace_collector.analysis.report.view import JobView, examples, few, seconds
from triton_trace_collector.analysis.warm_up import after_warm_up
from triton_trace_collector.base.units import counted, duration, size
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.report import Finding, KernelTime
from triton_trace_proto.recipe import ReplayResult

_SLOW_MS = 100
_SLOW_SHARE = 0.2
_SLOWEST_VARIANTS = 100
_KERNELS = 10


def after_warm(view: JobView, causes: Causes) -> Iterator[Finding]:
    for kernel, rows in grouped(after_warm_up(view.reader.marks(view.job), view.rows), lambda row: row.kernel).items():
        known = filter(None, map(causes.by_hash.get, dict.fromkeys(row.hash for row in rows)))
        details = few(list(dict.fromkeys(sentences(cause.reasons) for cause in known)))
        if view.by_kernel[kernel][0] is rows[0]:
            details.insert(0, "warm-up never ran this kernel")
        if hits := sum(row.cache == "hit" for row in rows):
            details.append(f"{hits:,} of them came from Triton's cache")
        yield Finding(
            kind="after_warm",
            title=f"{counted(len(rows), 'compile')} of {kernel} after warm-up",
            kernel=kernel,
            seconds_lost=seconds(rows),
            count=len(rows),
            details=details,
            advice='Run these variants before mark("warm").',
            compiles=examples(rows),
        )


def slow_passes(view: JobView) -> Iterator[Finding]:
    found: dict[tuple[str, str], Finding] = {}
    for rows in heapq.nlargest(_SLOWEST_VARIANTS, view.misses_by_hash.values(), key=_rough_cost):
        first = next((row for row in rows if row.passes_state in ("verified", "inline", "unverified")), None)
        result = view.reader.replay_of(first.id) if first and first.duration_ms >= _SLOW_MS else None
        if first is None or result is None:
            continue
        times: dict[str, float] = {}
        for step in result.passes:
            times[step.name] = times.get(step.name, 0) + step.duration_ms
        # Against replay's own total: the job's is wall time, which a busy host stretches.
        least = max(_SLOW_MS, _SLOW_SHARE * sum(stage.duration_ms for stage in result.stages))
        for name, milliseconds in times.items():
            if milliseconds < least:
                continue
            finding = found.get((first.kernel, name))
            if finding is None:
                finding = found[first.kernel, name] = _slow_pass(first, result, name, milliseconds)
            # A replayed pass is timed apart from the job, so it can read longer than the compile that held it.
            lost = sum(min(milliseconds, row.duration_ms) for row in rows) / 1000
            finding.seconds_lost = (finding.seconds_lost or 0) + lost
            finding.count += len(rows)
    yield from found.values()


def _rough_cost(rows: list[Compile]) -> float:
    return rows[0].duration_ms * len(rows)


def _slow_pass(row: Compile, result: ReplayResult, name: str, milliseconds: float) -> Finding:
    place = max(
        (i for i, step in enumerate(result.passes) if step.name == name), key=lambda i: result.passes[i].duration_ms
    )
    how = "of CPU time in replay" if result.timing == "cpu" else "in the job"
    details = [f"{duration(milliseconds)} {how}, for a compile of {duration(row.duration_ms)}"]
    if place:
        details.append(
            f"It works on {size(result.passes[place - 1].size)} of IR (pass {place}, {result.passes[place].stage})."
        )
    return Finding(
        kind="slow_pass",
        title=f"The pass {name} is slow on {row.kernel}",
        kernel=row.kernel,
        name=name,
        count=0,
        details=details,
        compiles=[row.id],
    )


def gpu_time(view: JobView) -> list[KernelTime]:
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
