"""Ranks a job's findings. finders.py lists the functions that look for them."""

from collections import Counter

from triton_trace_collector.analysis.jobs.scheduler_ids import job_names
from triton_trace_collector.analysis.jobs.since import since
from triton_trace_collector.analysis.report import coverage
from triton_trace_collector.analysis.report.callers import add_callers_of_compiles
from triton_trace_collector.analysis.report.finders import finders_for
from triton_trace_collector.analysis.report.gpu_time import kernels_by_gpu_time
from triton_trace_collector.analysis.report.job_view import JobView, total_seconds
from triton_trace_collector.analysis.report.slow_code import search_for_slow_code
from triton_trace_collector.analysis.report.time_lost import count_once
from triton_trace_collector.base.paging import check_page
from triton_trace_collector.model.findings import SEVERITIES, SLOW_CODE_KINDS, Finding, FindingKind
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.report import Report


def report(
    reader: Reader, job: str | None = None, since_us: int | None = None, *, limit: int = 10, offset: int = 0
) -> Report:
    """A job's findings, ranked by severity and time lost. The default is the newest job.

    `limit` and `offset` count the findings of each kind apart.
    """
    check_page(limit, offset)
    last = offset + limit
    reader = since(reader, since_us)
    view = JobView(reader, job)
    parts = job_names(reader, view.job)
    findings = _find_all(view) if len(parts) == 1 else [each for part in parts for each in _find_in_step(reader, part)]
    # One budget covers all the steps of a Slurm job, and their kernels rank against each other.
    code = search_for_slow_code(reader, list(filter(view.is_used, view.rows)))
    findings += code.findings
    listed: list[Finding] = []
    seen = Counter[FindingKind]()
    for finding in _ranked(findings):
        seen[finding.kind] += 1
        if offset < seen[finding.kind] <= last:
            listed.append(finding)
    add_callers_of_compiles(listed, view.rows + view.interpreted)
    return Report(
        job=view.job,
        compiles=len(view.rows),
        cache_hits=len(view.rows) - len(view.misses),
        kernels=len(view.by_kernel),
        ranks=len(view.ms_by_rank.keys() - {None}) or 1,
        compile_seconds=total_seconds(view.rows),
        findings=listed,
        omitted={kind: count - last for kind, count in seen.items() if count > last},
        gpu_time=kernels_by_gpu_time(view),
        examined=coverage.examined(view),
        notes=[*coverage.not_examined(view), *code.notes],
    )


def _find_all(view: JobView) -> list[Finding]:
    findings = [finding for finder in finders_for(view) for finding in finder(view)]
    count_once(view.charges)
    return findings


def _find_in_step(reader: Reader, part: str) -> list[Finding]:
    """Examine one step of a Slurm job alone, since what two steps both compile is no duplicate or recompile."""
    findings = _find_all(JobView(reader, part))
    for finding in findings:
        finding.details.append(f"in {part}")
    return findings


def _ranked(findings: list[Finding]) -> list[Finding]:
    """Sort by severity, then by time lost, then by kind and its own size.

    What stopped the job leads its severity. The kinds of slow code stand together, in the order of their GPU time.
    """
    kinds = list(dict.fromkeys(finding.kind for finding in findings))
    together = min((kinds.index(kind) for kind in SLOW_CODE_KINDS if kind in kinds), default=0)
    return sorted(
        findings,
        key=lambda finding: (
            SEVERITIES.index(finding.severity),
            finding.kind not in ("gpu_fault", "gpu_hang", "stuck"),
            -(finding.seconds_lost or 0),
            together if finding.kind in SLOW_CODE_KINDS else kinds.index(finding.kind),
            -(finding.gpu_total_ms or 0),
            kinds.index(finding.kind),
            -(finding.size or 0),
        ),
    )
