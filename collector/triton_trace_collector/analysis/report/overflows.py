"""Finds 32-bit offsets that overflow in a job's launches. Reading TTIR takes time, so the largest launches go first."""

from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import STEPS
from triton_trace_collector.analysis.code.overflow.expressions import Budget
from triton_trace_collector.analysis.code.overflow.findings import examine
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.reader import Reader

_MAX_VARIANTS = 100
_STEPS_PER_JOB = 4 * STEPS


class Overflows(NamedTuple):
    findings: list[Finding]
    unexamined: int  # launched compiles that were left out, or in which the search gave up


def search_for_overflows(reader: Reader, rows: list[Compile]) -> Overflows:
    """Search the compiles' largest launches for index overflow. There is one finding for each kernel and line."""
    variants = _most_suspect_first([row for row in rows if row.launch_size])
    findings: dict[object, Finding] = {}
    unexamined, steps = sum(map(len, variants)), _STEPS_PER_JOB
    reader = reader.for_group([alike[0].id for alike in variants[:_MAX_VARIANTS]])
    for alike in variants[:_MAX_VARIANTS]:
        if steps < STEPS:
            break
        budget = Budget(STEPS)
        finding, is_complete = examine(reader, reader.detail(alike[0].id), budget)
        steps -= STEPS - budget.steps
        unexamined -= len(alike) if is_complete else 0
        if finding:
            first = findings.setdefault((finding.kernel, finding.file, finding.line), finding)
            first.count += len(alike) - (first is finding)
    return Overflows(list(findings.values()), unexamined)


def _most_suspect_first(rows: list[Compile]) -> list[list[Compile]]:
    """Group compiles of equal code and launch size, as on several ranks. Each kernel's largest group comes first."""
    groups = grouped(rows, lambda row: (row.hash, row.launch_size)).values()
    largest_first = sorted(groups, key=lambda group: group[0].launch_size or 0, reverse=True)
    by_kernel = grouped(largest_first, lambda group: group[0].kernel).values()
    ranked = [(rank, group) for kernel in by_kernel for rank, group in enumerate(kernel)]
    return [group for _, group in sorted(ranked, key=lambda pair: pair[0])]
