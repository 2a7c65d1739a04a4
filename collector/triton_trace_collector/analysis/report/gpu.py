"""Faults and hangs on the GPU."""

from collections.abc import Hashable, Iterator

from triton_trace_collector.analysis.gpu_events import describe, with_culprits
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.jobs.scheduler_ids import job_names
from triton_trace_collector.analysis.report.job_view import JobView, format_ranks
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.gpu_events import GpuEvent


def find_faults_and_hangs(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each GPU fault or hang. Ranks that had the same one share a finding."""
    events = with_culprits(view.reader, [event for event in view.reader.gpu_events([view.job]) if not event.ended])
    for group in grouped(events, _what_happened).values():
        describe(view.reader, group[0])
        yield finding_of(group)


def finding_of(group: list[GpuEvent]) -> Finding:
    """Return one finding for equal events, in the words of the first, which must have been described."""
    first, ranks = group[0], format_ranks(event.rank for event in group)
    line = first.lines[0] if first.lines else None
    details = [*first.details]
    if len(group) > 1:
        who = format_ranks([first.rank]) or "one process"
        details.append(f"This is what {who} recorded, the first of {counted(len(group), 'such record')}.")
    return Finding(
        kind=first.kind,
        severity="error",
        title=first.title + (f" on {ranks}" if ranks else ""),
        kernel=first.kernel,
        name=first.error.name if first.error else None,
        file=line.file if line else None,
        line=line.line if line else None,
        count=len(group),
        details=details,
        advice=first.advice,
        compiles=[first.compile_id] if first.compile_id else [each.compile_id for each in reversed(first.suspects)],
    )


def stall_notes(view: JobView) -> list[str]:
    """Return a note on the job's long waits for the GPU that did end, if it had any."""
    stalls = [event for event in view.reader.gpu_events(job_names(view.reader, view.job)) if event.ended]
    if not stalls:
        return []
    longest, ranks = max(event.seconds or 0 for event in stalls), format_ranks(event.rank for event in stalls)
    return [
        f"The job waited long for the GPU {counted(len(stalls), 'time')}{' on ' + ranks if ranks else ''}, "
        f"for up to {duration(longest * 1000)}. The GPU did finish that work."
    ]


def _what_happened(event: GpuEvent) -> Hashable:
    """Return a key that is equal for the same fault or hang on several ranks."""
    dump = event.dump
    where = (dump.exception, dump.kernel, dump.offset) if dump else frozenset(each.kernel for each in event.suspects)
    return event.kind, event.error and event.error.code, where
