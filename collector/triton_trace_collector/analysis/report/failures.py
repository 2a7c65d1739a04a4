"""Compiles that failed, crashed, or have not ended."""

import re
from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.view import JobView, examples, rank_words, seconds
from triton_trace_collector.analysis.shared_memory import breakdown, is_out_of_shared_memory
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.compiles import Compile, Error, is_alarm
from triton_trace_collector.model.report import Finding
from triton_trace_proto.backends import BINARY_STAGES

_EXPLAINED = 10
_OTHER_VARIANTS = 6
_COMPLAINT = re.compile(r"\b(?:error|fatal) *:")


def failed(view: JobView) -> Iterator[Finding]:
    rows = filter(is_alarm, view.not_ok)
    groups = grouped(rows, lambda row: (row.kernel, row.status, row.stage)).values()
    for place, group in enumerate(sorted(groups, key=seconds, reverse=True)):
        first = group[0]
        finding = Finding(
            kind="failure",
            title=f"{first.kernel} {first.status}{_where(group)}",
            kernel=first.kernel,
            name=first.stage,
            seconds_lost=seconds(group),
            count=len(group),
            compiles=examples(group),
        )
        if place < _EXPLAINED:
            _explain(view, first, finding)
            finding.details += _other_errors(view, group, finding.details[:1])
        yield finding


def stuck(view: JobView) -> Iterator[Finding]:
    rows = (row for row in view.not_ok if row.status in ("running", "lost"))
    for (kernel, status, stage), group in grouped(rows, lambda row: (row.kernel, row.status, row.stage)).items():
        age = duration(max(row.duration_ms for row in group))
        state = f"has been compiling for {age}" if status == "running" else f"fell silent after {age}"
        yield Finding(
            kind="stuck",
            title=f"{kernel} {state}{_where(group)}",
            kernel=kernel,
            name=stage,
            seconds_lost=seconds(group),
            count=len(group),
            details=[f"Nothing has been heard of it from {group[0].host} since."] if status == "lost" else [],
            compiles=examples(group),
        )


def _where(group: list[Compile]) -> str:
    stage, ranks = group[0].stage, rank_words(row.rank for row in group)
    return (
        (f" {'at' if stage in ('load', 'options') else 'in'} {stage}" if stage else "")
        + (f" on {ranks}" if ranks else "")
        + (f" ({counted(len(group), 'compile')})" if len(group) > 1 else "")
    )


def _other_errors(view: JobView, group: list[Compile], known: list[str]) -> list[str]:
    """Of a few variants. Those without a hash cannot be told apart, so one process stands for all."""
    variants = {row.hash or row.id: row for row in group if row.hash or row.process == group[0].process}
    errors = (view.reader.detail(row.id).error for row in list(variants.values())[1:_OTHER_VARIANTS])
    lines = dict.fromkeys(_headline(error) for error in errors if error)
    return [f"also {line}" for line in lines if line not in known]


def _headline(error: Error) -> str:
    return f"{error.type}: {error.message.strip()}".partition("\n")[0]


def _explain(view: JobView, row: Compile, finding: Finding) -> None:
    detail = view.reader.detail(row.id)
    if error := detail.error:
        _, *rest = error.message.strip().split("\n")
        finding.details.append(_headline(error))
        if error.stage in BINARY_STAGES:  # the assembler's complaint follows a headline that says nothing
            finding.details += [line for line in rest if _COMPLAINT.search(line)][:1]
        if error.pass_name:
            finding.details.append(f"in the pass {error.pass_name}")
            finding.details += (error.diagnostics or "").strip().splitlines()[:1]
        if error.file:
            finding.details.append(f"at {error.file}:{error.line}")
        if is_out_of_shared_memory(detail):
            finding.shared_memory = breakdown(view.reader, detail)
