"""Finds narrow accesses, loops without pipelining, dots without tensor cores and hot layout conversions in a job.

Reading code takes time, so the variants with the most GPU time are examined first, within a budget.
"""

import heapq
from collections import defaultdict
from typing import NamedTuple

from triton_trace_collector.analysis.code.figures import figures_of
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.slow_code.one_compile import examine
from triton_trace_collector.analysis.report.slow_code.subject import Subject
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.code.reader import STAGES

_MAX_VARIANTS = 200
_MAX_TEXT_BYTES = 24 << 20  # a few seconds of parsing
_SMALLEST_SHARE = 0.01  # of the job's GPU time
_EXAMPLES = 5


class SlowCode(NamedTuple):
    findings: list[Finding]
    notes: list[str]  # what could not be examined


def search_for_slow_code(reader: Reader, used: list[Compile]) -> SlowCode:
    """Examine the code of the compiles that a job uses. A kernel has one finding for each line and cause."""
    variants = _busiest_first(used)
    reader = reader.for_group([alike[0].id for alike in variants])
    merged: dict[object, tuple[Finding, list[Compile]]] = {}
    left_out, incomplete, text_bytes = len(used), 0, 0
    for alike in variants:
        if text_bytes > _MAX_TEXT_BYTES:
            break
        detail = reader.detail(alike[0].id)
        if detail.passes_state != "verified":  # Replay has already read the others.
            text_bytes += sum(stage.size or 0 for stage in detail.stages if stage.name in STAGES)
        subject = Subject(reader, detail, figures_of(reader, detail))
        findings, is_complete = examine(subject)
        text_bytes += subject.bytes_read
        left_out -= len(alike)
        incomplete += 0 if is_complete else len(alike)
        for each in findings:
            key = each.kernel, each.kind, each.severity, each.file, each.line, each.name, each.remedy
            merged.setdefault(key, (each, []))[1].extend(alike)
    job_ms = _gpu_ms(used) if merged else 0
    findings = [_with_launches(finding, rows, job_ms) for finding, rows in merged.values()]
    notes = []
    if incomplete:
        notes.append(f"The code of {counted(incomplete, 'compile')} could not be fully examined for what slows it.")
    if left_out:
        notes.append(f"The code of {counted(left_out, 'compile')} was not examined; `explain` examines any one.")
    return SlowCode(findings, notes)


def _busiest_first(rows: list[Compile]) -> list[list[Compile]]:
    """Return the compiles of each variant to examine. Without GPU times, each kernel's first goes before any second."""
    kernels, launches, gpu_ms = dict[str, str](), defaultdict[str, int](int), defaultdict[str, float](float)
    for row in rows:
        kernels[key := row.hash or row.id] = row.kernel
        launches[key] += row.launches or 0
        if row.launches and row.gpu_reading in ACCURATE_READINGS:
            gpu_ms[key] += row.gpu_total_ms or 0
    by_kernel = grouped(sorted(kernels, key=launches.__getitem__, reverse=True), kernels.__getitem__).values()
    ranked = ((-gpu_ms[key], rank, place, key) for place, own in enumerate(by_kernel) for rank, key in enumerate(own))
    chosen: dict[str, list[Compile]] = {key: [] for *_, key in heapq.nsmallest(_MAX_VARIANTS, ranked)}
    for row in rows:
        if (alike := chosen.get(row.hash or row.id)) is not None:
            alike.append(row)
    return list(chosen.values())


def _gpu_ms(rows: list[Compile]) -> float:
    return sum(row.gpu_total_ms or 0 for row in rows if row.gpu_reading in ACCURATE_READINGS)


def _with_launches(finding: Finding, rows: list[Compile], job_ms: float) -> Finding:
    """Add how much the compiles with this finding ran. It needs no action if that is next to none of the job."""
    rows = list({row.id: row for row in rows}.values())
    gpu_ms, launches = _gpu_ms(rows), sum(row.launches or 0 for row in rows)
    finding.count, finding.compiles = len(rows), [row.id for row in rows[:_EXAMPLES]]
    finding.gpu_total_ms, finding.size = gpu_ms or None, launches or None
    if gpu_ms:
        finding.details.append(f"{counted(launches, 'launch')}, about {duration(gpu_ms)} on the GPU")
    if 0 < gpu_ms < _SMALLEST_SHARE * job_ms:
        finding.severity = "info"
        finding.details[-1] += ": under 1% of the time of the job's Triton kernels"
    return finding
