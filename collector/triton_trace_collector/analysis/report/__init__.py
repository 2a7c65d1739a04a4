"""Ranks a job's findings. finders.py lists the functions that look for them."""

from collections import Counter

from triton_trace_collector.analysis.jobs.scheduler_ids import job_names, read_jobs
from triton_trace_collector.analysis.report.finders import FINDERS
from triton_trace_collector.analysis.report.gpu import stall_notes
from triton_trace_collector.analysis.report.gpu_time import kernels_by_gpu_time
from triton_trace_collector.analysis.report.job_view import JobView, total_seconds
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.findings import Finding, FindingKind
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.report import Report

_PER_KIND = 10


def report(reader: Reader, job: str | None = None) -> Report:
    """A job's findings, ranked by time lost. The default is the newest job."""
    view = JobView(reader, job)
    parts = job_names(reader, view.job)
    findings = _find_all(view) if len(parts) == 1 else [each for part in parts for each in _find_in_step(reader, part)]
    findings.sort(key=_most_urgent_first)
    listed: list[Finding] = []
    seen = Counter[FindingKind]()
    for finding in findings:
        seen[finding.kind] += 1
        if seen[finding.kind] <= _PER_KIND:
            listed.append(finding)
    return Report(
        job=view.job,
        compiles=len(view.rows),
        cache_hits=len(view.rows) - len(view.misses),
        kernels=len(view.by_kernel),
        ranks=len(view.by_rank.keys() - {None}) or 1,
        compile_seconds=total_seconds(view.rows),
        findings=listed,
        omitted={kind: count - _PER_KIND for kind, count in seen.items() if count > _PER_KIND},
        gpu_time=kernels_by_gpu_time(view),
        notes=_notes(view),
    )


def _find_all(view: JobView) -> list[Finding]:
    return [finding for finder in FINDERS for finding in finder(view)]


def _find_in_step(reader: Reader, part: str) -> list[Finding]:
    """Examine one step of a Slurm job alone, since what two steps both compile is no duplicate or recompile."""
    findings = _find_all(JobView(reader, part))
    for finding in findings:
        finding.details.append(f"in {part}")
    return findings


def _most_urgent_first(finding: Finding) -> tuple[bool, bool, float]:
    """Sort errors and unfinished compiles first, then by time lost. Findings without a time keep their order."""
    is_urgent = finding.severity == "error" or finding.kind == "stuck"
    return not is_urgent, finding.seconds_lost is None, -(finding.seconds_lost or 0)


def _notes(view: JobView) -> list[str]:
    """Say what the report could not examine."""
    states = Counter(row.replay_state or row.passes_state for row in view.rows if row.recipe or row.status == "ok")
    effect = "so their spills, warnings and replayed passes are not covered"
    because = {
        "pending": f"Replay is pending for {{}}, {effect}. `triton-trace flush` or `triton-trace replay` finishes it.",
        "off": f"There are no passes for {{}}, {effect}.",
        "diverged": f"Replay reached different code for {{}}, {effect}.",
        "failed": f"Replay could not finish for {{}}, {effect}.",
    }
    notes = [because[state].format(counted(count, "compile")) for state, count in states.items() if state in because]
    if unexamined := view.overflows.unexamined:
        notes.append(f"{counted(unexamined, 'launched compile')} could not be fully examined for index overflow.")
    if view.interpreted:
        launches = counted(len(view.interpreted), "launch")
        notes.append(f"The interpreter ran {launches}. `triton-trace show` has the findings of each.")
    notes += [
        f"The tracer dropped {drop.what} ({drop.count:,}): {drop.reason}."
        for drop in read_jobs(view.reader, view.job, view.reader.drops)
    ]
    return notes + stall_notes(view)
