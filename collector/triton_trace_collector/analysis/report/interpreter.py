"""Findings about the launches that ran in Triton's interpreter."""

from collections.abc import Iterator

from triton_trace_collector.analysis.interpreted import interpreted, launch_findings
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.job_view import JobView, example_ids
from triton_trace_collector.base.units import counted
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding

MAX_LAUNCHES = 2000


def find_interpreter_problems(view: JobView) -> Iterator[Finding]:
    """Yield one finding for each problem and source line, described by the first launch that had it."""
    found = [(finding, row) for row in _first_of_each_kernel(view) for finding in _findings(view, row)]
    groups = grouped(found, lambda pair: (pair[1].kernel, pair[0].kind, pair[0].severity, pair[0].file, pair[0].line))
    for group in groups.values():
        finding, first = group[0]
        rows = list({row.id: row for _, row in group}.values())
        finding.kernel, finding.title = first.kernel, f"{first.kernel}: {finding.title}"
        finding.count, finding.size, finding.compiles = len(rows), len(rows), example_ids(rows)
        if len(rows) > 1:
            finding.details.append(f"This is the first of {counted(len(rows), 'such launch')}.")
        yield finding


def _first_of_each_kernel(view: JobView) -> list[Compile]:
    """Return the launches to examine: every kernel's first, then every kernel's second, and so on."""
    by_kernel = grouped(view.interpreted, lambda row: row.kernel).values()
    turns = {row.id: turn for rows in by_kernel for turn, row in enumerate(rows)}
    return sorted(view.interpreted, key=lambda row: turns[row.id])[:MAX_LAUNCHES]


def _findings(view: JobView, row: Compile) -> list[Finding]:
    """Return a launch's findings, with only the first line of a chain that makes, passes on and stores a NaN."""
    try:
        launch = interpreted(view.reader, row.id)
    except TraceError as error:  # one damaged record must not hide the rest of the report
        return [Finding(kind="failure", severity="warning", title=str(error))]
    findings = launch_findings(launch, finished=row.status == "ok")
    chain = [finding for finding in findings if finding.kind == "non_finite"]
    if chain:
        chain[0].details += [finding.title for finding in chain[1:]]
    return [finding for finding in findings if finding.kind != "non_finite"] + chain[:1]
