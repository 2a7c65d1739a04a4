"""Findings about compiles that failed, crashed or have not ended, launches that raised, and the driver's errors."""

import re
from collections.abc import Iterable, Iterator

from triton_trace_collector.analysis.failures import Advice, compile_advice, launch_advice, setup_advice
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, format_ranks, total_seconds
from triton_trace_collector.analysis.shared_memory import add_breakdown, is_out_of_shared_memory
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import Compile, Error, is_alarm
from triton_trace_collector.model.failures import LaunchError
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.jobs import SetupError
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.backends import BINARY_STAGES

_STUCK_AFTER_MS = 5000
_EXPLAINED = 10
_OTHER_VARIANTS = 6
_LABELLED = 5
_LAUNCH_ERRORS_READ = 256  # compiles of each kernel
_ASSEMBLER_ERROR = re.compile(r"\b(?:error|fatal) *:")


def find_failed_compiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel and stage with failures, except those that an autotuner skipped."""
    rows = (row for row in view.not_ok if is_alarm(row) and row.stage != "cache")  # those are in cache.py
    errors = grouped(view.setup_errors, lambda error: error.process)
    rows = (row for row in rows if not _is_setup_error(view, row, errors.get(row.process, [])))
    groups = list(grouped(rows, lambda row: (row.kernel, row.status, row.stage)).values())
    groups.sort(key=total_seconds, reverse=True)
    reader = view.reader.for_group([row.id for group in groups[:_EXPLAINED] for row in (group[0], *_others(group))])
    for place, group in enumerate(groups):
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
            _add_error(reader, first, finding)
            finding.details += _other_errors(reader, group, finding.details[:1])
        yield view.charge(finding, group)


def find_stuck_compiles(view: JobView) -> Iterator[Finding]:
    """Yield a finding for compiles that are still running, or whose process stopped reporting."""
    rows = (row for row in view.not_ok if row.status in ("running", "lost"))
    for (kernel, status, stage), group in grouped(rows, lambda row: (row.kernel, row.status, row.stage)).items():
        longest_ms = max(row.duration_ms for row in group)
        age, is_stuck = duration(longest_ms), status == "lost" or longest_ms >= _STUCK_AFTER_MS
        state = f"has been compiling for {age}" if status == "running" else f"stopped reporting after {age}"
        finding = Finding(
            kind="stuck" if is_stuck else "running",
            severity="error" if status == "lost" else "warning" if is_stuck else "info",
            title=f"{kernel} {state}{_stage_and_ranks(group)}",
            kernel=kernel,
            name=stage,
            seconds_lost=total_seconds(group),
            count=len(group),
            details=[f"No record of it has arrived from {group[0].host} since."] if status == "lost" else [],
            compiles=example_ids(group),
        )
        yield view.charge(finding, group)


def find_launch_errors(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each kernel, line and kind of exception."""
    variants = grouped((row for row in view.rows if row.failed_launches), lambda row: row.kernel).values()
    of_kernels = ([row.id for row in rows[:_LAUNCH_ERRORS_READ]] for rows in variants)
    details = (detail for ids in of_kernels for detail in map(view.reader.for_group(ids).detail, ids))
    pairs = ((detail, error) for detail in details for error in detail.launch_errors)
    for group in grouped(pairs, lambda p: (p[0].kernel, p[1].type, p[1].cause, p[1].file, p[1].line)).values():
        (first, error), rows = group[0], list({detail.id: detail for detail, _ in group}.values())
        launches = counted(sum(each.count for _, each in group), "launch")
        finding = Finding(
            kind="launch_error",
            severity="error",
            title=f"{launches} of {first.kernel} raised {error.type}{_on_ranks(rows)}",
            kernel=first.kernel,
            file=error.file,
            line=error.line,
            count=len(rows),
            details=[*first_few(each.message for _, each in group), *_place(error)],
            compiles=example_ids([*rows]),
            labels=labels.distinct(each.labels for _, each in group)[:_LABELLED],
        )
        _advise(finding, launch_advice(first, error))
        yield finding


def find_setup_errors(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each reason why Triton's driver could not start, however many processes met it."""
    for group in grouped(view.setup_errors, lambda error: (error.type, error.cause)).values():
        error = group[0]
        what = "find a GPU" if error.cause == "no_gpu" else "build its helper" if error.cause else "start"
        finding = Finding(
            kind="setup_error",
            severity="error",
            title=f"Triton's driver could not {what}{_on_ranks(group)}",
            file=error.file,
            line=error.line,
            count=len(group),
            details=[f"{error.type}: {error.message}", *error.diagnostics.splitlines(), *_place(error)],
        )
        _advise(finding, setup_advice(error))
        yield finding


def _is_setup_error(view: JobView, row: Compile, of_process: list[SetupError]) -> bool:
    """Return whether a load failed for a setup error. Up to Triton 3.6, each load builds a launcher in C."""
    types = {error.type for error in of_process if row.stage == "load"}
    return bool(types and (error := view.reader.detail(row.id).error) and error.type in types)


def _advise(finding: Finding, advice: Advice | None) -> None:
    """Copy the advice, if there is any, into the finding."""
    if advice:
        finding.advice, finding.remedy, finding.snippet = advice.text, advice.remedy, advice.snippet
        finding.name = advice.name or finding.name


def _place(error: Error | LaunchError | SetupError) -> list[str]:
    """Return the detail line `at FILE:LINE`, or nothing if the error has no file."""
    return [f"at {error.file}:{error.line}"] if error.file else []


def _on_ranks(group: Iterable[Compile | SetupError]) -> str:
    return f" on {ranks}" if (ranks := format_ranks(each.rank for each in group)) else ""


def _stage_and_ranks(group: list[Compile]) -> str:
    stage = group[0].stage
    return (
        (f" {'at' if stage in ('load', 'options') else 'in'} {stage}" if stage else "")
        + _on_ranks(group)
        + (f" ({counted(len(group), 'compile')})" if len(group) > 1 else "")
    )


def _others(group: list[Compile]) -> list[Compile]:
    """Return a compile of each of a few variants in the group, other than the first."""
    # Compiles without a hash cannot be matched across processes, so only one process's are taken.
    variants = {row.hash or row.id: row for row in group if row.hash or row.process == group[0].process}
    return list(variants.values())[1:_OTHER_VARIANTS]


def _other_errors(reader: Reader, group: list[Compile], known: list[str]) -> list[str]:
    """Return the different errors of a few more variants in the group."""
    errors = (reader.detail(row.id).error for row in _others(group))
    lines = dict.fromkeys(_headline(error) for error in errors if error)
    return [f"also {line}" for line in lines if line not in known]


def _headline(error: Error) -> str:
    return f"{error.type}: {error.message.strip()}".partition("\n")[0]


def _add_error(reader: Reader, row: Compile, finding: Finding) -> None:
    """Add the compile's error message, pass and source line to the finding."""
    detail = reader.detail(row.id)
    if error := detail.error:
        _, *rest = error.message.strip().split("\n")
        finding.details.append(_headline(error))
        if error.stage in BINARY_STAGES:  # the assembler's own message follows a headline that says nothing
            finding.details += [line for line in rest if _ASSEMBLER_ERROR.search(line)][:1]
        if error.pass_name:
            finding.details.append(f"in the pass {error.pass_name}")
        if error.pass_name or (detail.passes_state == "verified" and not detail.passes):  # the verifier refused the IR
            finding.details += (error.diagnostics or "").strip().splitlines()[:1]
        if error.file:
            finding.file, finding.line = error.file, error.line
        elif detail.call_site:
            finding.file, finding.line = detail.call_site.file, detail.call_site.line
        finding.details += _place(error)
        _advise(finding, compile_advice(detail))
        if is_out_of_shared_memory(detail):
            add_breakdown(finding, reader, detail)
