"""Findings about compiles that failed, crashed, or have not ended."""

import re
from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, format_ranks, total_seconds
from triton_trace_collector.analysis.shared_memory import add_breakdown, is_out_of_shared_memory
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.compiles import Compile, Error, is_alarm
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.backends import BINARY_STAGES

_EXPLAINED = 10
_OTHER_VARIANTS = 6
_ASSEMBLER_ERROR = re.compile(r"\b(?:error|fatal) *:")


def find_failed_compiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel and stage with failures, except those that an autotuner skipped."""
    rows = (row for row in view.not_ok if is_alarm(row) and row.stage != "cache")  # those are in cache.py
    groups = grouped(rows, lambda row: (row.kernel, row.status, row.stage)).values()
    for place, group in enumerate(sorted(groups, key=total_seconds, reverse=True)):
        first = group[0]
        finding = Finding(
            kind="failure",
            severity="error",
            title=f"{first.kernel} {first.status}{_stage_and_ranks(group)}",
            kernel=first.kernel,
            name=first.stage,
            seconds_lost=total_seconds(group),
            count=len(group),
            compiles=example_ids(group),
        )
        if place < _EXPLAINED:
            _add_error(view, first, finding)
            finding.details += _other_errors(view, group, finding.details[:1])
        yield view.charge(finding, group)


def find_stuck_compiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for compiles that are still running, or whose process stopped reporting."""
    rows = (row for row in view.not_ok if row.status in ("running", "lost"))
    for (kernel, status, stage), group in grouped(rows, lambda row: (row.kernel, row.status, row.stage)).items():
        age = duration(max(row.duration_ms for row in group))
        state = f"has been compiling for {age}" if status == "running" else f"stopped reporting after {age}"
        finding = Finding(
            kind="stuck",
            severity="error" if status == "lost" else "warning",
            title=f"{kernel} {state}{_stage_and_ranks(group)}",
            kernel=kernel,
            name=stage,
            seconds_lost=total_seconds(group),
            count=len(group),
            details=[f"No record of it has arrived from {group[0].host} since."] if status == "lost" else [],
            compiles=example_ids(group),
        )
        yield view.charge(finding, group)


def _stage_and_ranks(group: list[Compile]) -> str:
    stage, ranks = group[0].stage, format_ranks(row.rank for row in group)
    return (
        (f" {'at' if stage in ('load', 'options') else 'in'} {stage}" if stage else "")
        + (f" on {ranks}" if ranks else "")
        + (f" ({counted(len(group), 'compile')})" if len(group) > 1 else "")
    )


def _other_errors(view: JobView, group: list[Compile], known: list[str]) -> list[str]:
    """Return the different errors of a few more variants in the group."""
    # Compiles without a hash cannot be matched across processes, so only one process's are taken.
    variants = {row.hash or row.id: row for row in group if row.hash or row.process == group[0].process}
    errors = (view.reader.detail(row.id).error for row in list(variants.values())[1:_OTHER_VARIANTS])
    lines = dict.fromkeys(_headline(error) for error in errors if error)
    return [f"also {line}" for line in lines if line not in known]


def _headline(error: Error) -> str:
    return f"{error.type}: {error.message.strip()}".partition("\n")[0]


def _add_error(view: JobView, row: Compile, finding: Finding) -> None:
    """Add the compile's error message, pass and source line to the finding."""
    detail = view.reader.detail(row.id)
    if error := detail.error:
        _, *rest = error.message.strip().split("\n")
        finding.details.append(_headline(error))
        if error.stage in BINARY_STAGES:  # the assembler's own message follows a headline that says nothing
            finding.details += [line for line in rest if _ASSEMBLER_ERROR.search(line)][:1]
        if error.pass_name:
            finding.details.append(f"in the pass {error.pass_name}")
            finding.details += (error.diagnostics or "").strip().splitlines()[:1]
        if error.file:
            finding.file, finding.line = error.file, error.line
            finding.details.append(f"at {error.file}:{error.line}")
        if is_out_of_shared_memory(detail):
            add_breakdown(finding, view.reader, detail)
