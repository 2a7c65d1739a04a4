"""Findings about spills, compiler warnings and shared memory in the kernels that the job uses.

What these cost on the GPU cannot be read from a trace, so they have no time lost.
"""

import heapq
import re
from collections.abc import Iterable, Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report import spills
from triton_trace_collector.analysis.report.authors import can_edit, is_generated
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few
from triton_trace_collector.analysis.shared_memory import add_breakdown
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.compiles import Compile, SourceFunction
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.reader import Reader

_HARMLESS_SPILL_BYTES = 64  # 16 registers, which Inductor's autotuner also accepts
_HARMLESS_LIBRARY_SPILL_BYTES = 1024  # tuned attention kernels spill a few hundred bytes
_PTXAS_REMARK = re.compile(r"ptxas\S* info\b")
_VARIANTS_READ = 200
_KERNELS_WITH_SPILL_LINES = 10  # each takes a reading of its machine code
_NOTABLE_SHARED_BYTES = 16 << 10
_SHARED_KERNELS = 3


def find_spills(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel that the job uses and that spills registers, about its worst variant."""
    kernels = _busiest_kernels_first(row for row in view.rows if row.spill_store_bytes and view.is_used(row))
    for rows in kernels:
        rows.sort(key=lambda row: row.spill_store_bytes or 0, reverse=True)
    reader = view.reader.for_group([rows[0].id for rows in kernels[:_VARIANTS_READ]])
    for place, rows in enumerate(kernels):
        worst = rows[0]
        definition = _definition(reader, worst)
        is_editable = can_edit(worst, definition.file if definition else None)
        harmless = _HARMLESS_SPILL_BYTES if is_editable else _HARMLESS_LIBRARY_SPILL_BYTES
        finding = Finding(
            kind="spill",
            severity="warning" if (worst.spill_store_bytes or 0) > harmless else "info",
            title=f"{worst.kernel} spills registers: {worst.spill_store_bytes:,} bytes of spill stores"
            + (f", at {worst.registers} registers" if worst.registers else ""),
            kernel=worst.kernel,
            file=definition.file if definition else None,
            line=definition.line if definition else None,
            size=worst.spill_store_bytes,
            gpu_total_ms=_gpu_ms_and_launches(rows)[0] or None,
            count=len(rows),
            details=_describe_launches(rows),
            compiles=example_ids(rows),
        )
        if definition and place < _KERNELS_WITH_SPILL_LINES:
            spills.add_spilling_line(finding, reader, worst)
        if is_editable:
            spills.add_advice(finding, reader, worst)
        yield finding


def find_compiler_warnings(view: JobView) -> Iterator[Finding]:
    budget = _VARIANTS_READ
    kernels = _busiest_kernels_first(row for row in view.rows if row.warnings and view.is_used(row))
    reader = view.reader.for_group([rows[0].id for rows in kernels[:_VARIANTS_READ]])
    for rows in kernels:
        recipes = list(dict.fromkeys(row.recipe for row in rows if row.recipe))[: min(budget, 5)]
        budget -= len(recipes)
        results = list(filter(None, map(reader.replays(recipes).get, recipes)))
        warnings = [warning for result in results for warning in result.warnings]
        definition = _definition(reader, rows[0])
        only_remarks = bool(warnings) and all(map(_PTXAS_REMARK.match, warnings))  # about speed, not results
        is_editable = can_edit(rows[0], definition.file if definition else None)
        yield Finding(
            kind="warning",
            severity="info" if only_remarks and not is_editable else "warning",
            title=f"The compiler warned about {rows[0].kernel}"
            + (f" in {counted(len(rows), 'compile')}" if len(rows) > 1 else ""),
            kernel=rows[0].kernel,
            file=definition.file if definition else None,
            line=definition.line if definition else None,
            count=len(rows),
            details=first_few(warnings),
            compiles=example_ids(rows),
        )


def find_large_shared_memory(view: JobView) -> Iterator[Finding]:
    """Yield a breakdown by buffer for the three kernels that take the most shared memory."""
    notable = (row for row in view.rows if (row.shared_bytes or 0) > _NOTABLE_SHARED_BYTES and view.is_used(row))
    largest = (max(rows, key=_shared_bytes) for rows in grouped(notable, lambda row: row.kernel).values())
    for row in heapq.nlargest(_SHARED_KERNELS, largest, key=_shared_bytes):
        title = f"{row.kernel} takes {row.shared_bytes:,} bytes of shared memory"
        finding = Finding(kind="shared_memory", severity="info", title=title, kernel=row.kernel, compiles=[row.id])
        finding.size = row.shared_bytes
        add_breakdown(finding, view.reader, view.reader.detail(row.id))
        yield finding


def _definition(reader: Reader, row: Compile) -> SourceFunction | None:
    """Return the kernel's function, unless it is in a file that Inductor generated."""
    inputs = None if is_generated(row) else reader.inputs([row.id]).get(row.id)
    return inputs.functions[0] if inputs and inputs.functions else None


def _shared_bytes(row: Compile) -> int:
    return row.shared_bytes or 0


def _busiest_kernels_first(rows: Iterable[Compile]) -> list[list[Compile]]:
    return sorted(grouped(rows, lambda row: row.kernel).values(), key=_gpu_ms_and_launches, reverse=True)


def _gpu_ms_and_launches(rows: list[Compile]) -> tuple[float, int]:
    gpu_ms = sum(row.gpu_total_ms or 0 for row in rows if row.gpu_reading in ACCURATE_READINGS)
    return gpu_ms, sum(row.launches or 0 for row in rows)


def _describe_launches(rows: list[Compile]) -> list[str]:
    gpu_ms, launches = _gpu_ms_and_launches(rows)
    time = f", about {duration(gpu_ms)} on the GPU" if gpu_ms else ""
    return [f"{counted(launches, 'launch')}{time}"] if launches else []
