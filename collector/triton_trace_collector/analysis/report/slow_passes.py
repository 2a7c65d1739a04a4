"""Findings about compiler passes that take a large share of a compile."""

import heapq
from collections.abc import Iterator

from triton_trace_collector.analysis.report.job_view import JobView
from triton_trace_collector.base.units import duration, size
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.recipe import ReplayResult

_SLOW_MS = 100
_SLOW_SHARE = 0.2
_SLOWEST_VARIANTS = 100
_WARNING_MS = 1000  # healthy attention and matmul kernels have passes of a few hundred milliseconds


def find_slow_passes(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel and pass that took 100 ms and a fifth of the compile."""
    found: dict[tuple[str, str], Finding] = {}
    slowest = heapq.nlargest(_SLOWEST_VARIANTS, view.misses_by_hash.values(), key=_estimated_total_ms)
    firsts = [next(filter(_has_own_passes, rows), None) for rows in slowest]
    reader = view.reader.for_group([first.id for first in firsts if first])
    for rows, first in zip(slowest, firsts, strict=True):
        result = reader.replay_of(first.id) if first and first.duration_ms >= _SLOW_MS else None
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
                finding = found[first.kernel, name] = _new_finding(first, result, name, milliseconds)
            # A replayed pass is timed apart from the job, so it can read longer than the compile that held it.
            lost = sum(min(milliseconds, row.duration_ms) for row in rows) / 1000
            finding.seconds_lost = (finding.seconds_lost or 0) + lost
            finding.count += len(rows)
            if milliseconds >= _WARNING_MS:
                finding.severity = "warning"
            view.charge(finding, rows, each_ms=milliseconds)
    yield from found.values()


def _has_own_passes(row: Compile) -> bool:
    return row.passes_state in ("verified", "inline", "unverified")


def _estimated_total_ms(rows: list[Compile]) -> float:
    return rows[0].duration_ms * len(rows)


def _new_finding(row: Compile, result: ReplayResult, name: str, milliseconds: float) -> Finding:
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
        severity="info",
        title=f"The pass {name} is slow on {row.kernel}",
        kernel=row.kernel,
        name=name,
        count=0,
        details=details,
        compiles=[row.id],
    )
