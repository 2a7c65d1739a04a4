"""What to fix first in a job. Each module here looks for some kinds of findings."""

from collections import Counter

from triton_trace_collector.analysis.report import autotuning, failures, ranks, recompiles, resources, timing
from triton_trace_collector.analysis.report.view import JobView, seconds
from triton_trace_collector.analysis.scheduler_ids import job_names, read_jobs
from triton_trace_collector.base.units import counted
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.model.report import Finding, FindingKind, Report

_PER_KIND = 10
_ALARMS = ("failure", "stuck")


def report(reader: Reader, job: str | None = None) -> Report:
    """A job's findings, ranked by time lost. The default is the newest job."""
    view = JobView(reader, job)
    parts = job_names(reader, view.job)
    findings = _findings(view) if len(parts) == 1 else [each for part in parts for each in _findings_in(reader, part)]
    findings.sort(key=_rank)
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
        compile_seconds=seconds(view.rows),
        findings=listed,
        omitted={kind: count - _PER_KIND for kind, count in seen.items() if count > _PER_KIND},
        gpu_time=timing.gpu_time(view),
        notes=_notes(view),
    )


def _findings(view: JobView) -> list[Finding]:
    causes = recompiles.causes(view)
    return [
        *failures.failed(view),
        *failures.stuck(view),
        *recompiles.recompiles(view, causes),
        *timing.after_warm(view, causes),
        *timing.slow_passes(view),
        *autotuning.costs(view),
        *autotuning.disagreements(view),
        *ranks.duplicates(view),
        *ranks.stragglers(view),
        *resources.warnings(view),
        *resources.spills(view),
        *resources.shared(view),
    ]


def _findings_in(reader: Reader, part: str) -> list[Finding]:
    """Each step of a Slurm job is examined alone: what two steps both compile is no duplicate or recompile."""
    findings = _findings(JobView(reader, part))
    for finding in findings:
        finding.details.append(f"in {part}")
    return findings


def _rank(finding: Finding) -> tuple[bool, bool, float]:
    """Findings without a time keep the order in which they were made."""
    return finding.kind not in _ALARMS, finding.seconds_lost is None, -(finding.seconds_lost or 0)


def _notes(view: JobView) -> list[str]:
    states = Counter(row.replay_state or row.passes_state for row in view.rows if row.recipe or row.status == "ok")
    blind = "so their spills, warnings and replayed passes are not covered"
    because = {
        "pending": f"Replay is pending for {{}}, {blind}. `triton-trace flush` or `triton-trace replay` finishes it.",
        "off": f"There are no passes for {{}}, {blind}.",
        "diverged": f"Replay reached other code for {{}}, {blind}.",
        "failed": f"Replay could not finish for {{}}, {blind}.",
    }
    notes = [because[state].format(counted(count, "compile")) for state, count in states.items() if state in because]
    if view.interpreted:
        notes.append(
            f"The interpreter ran {counted(view.interpreted, 'launch')}. `triton-trace show` has the findings of each."
        )
    notes += [
        f"The tracer dropped {drop.what} ({drop.count:,}): {drop.reason}."
        for drop in read_jobs(view.reader, view.job, view.reader.drops)
    ]
    return notes
