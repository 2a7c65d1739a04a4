"""A job at a glance, from one pass through its compiles. It keeps no row, which saves memory and time."""

import itertools

from triton_trace_collector.analysis import gpu_events
from triton_trace_collector.analysis.jobs import end_us, find_job
from triton_trace_collector.analysis.jobs.scheduler_ids import job_names, matching_compiles, read_jobs, skim_job
from triton_trace_collector.analysis.overview.kernel_totals import KernelTotals, kernel_rows
from triton_trace_collector.analysis.overview.timeline import Lanes, first_and_last
from triton_trace_collector.base.paging import first_page
from triton_trace_collector.model.compiles import Brief
from triton_trace_collector.model.overview import JobOverview, JobTotals, KernelOrder, Timeline
from triton_trace_collector.model.reader import CompileFilter, Reader

_FOREVER_US = 2**63


def job_overview(
    reader: Reader,
    job: str,
    since_us: int | None = None,
    until_us: int | None = None,
    first_rank: int | None = None,
    last_rank: int | None = None,
    *,
    kernel: str = "",
    sort: KernelOrder | None = None,
    reverse: bool = False,
    limit: int | None = None,
    offset: int = 0,
) -> JobOverview:
    """A job's kernels and its timeline. The window and the ranks narrow the timeline alone.

    The keywords are for the list of kernels, which without `sort` come in the order of their first compile. `kernel` is
    a part of the name, in any case. Unknown figures come last, also with `reverse`.
    """
    job = find_job(reader, job, may_be_empty=True)
    marks, ranks = read_jobs(reader, job, reader.marks), set(read_jobs(reader, job, reader.ranks))
    newest = matching_compiles(reader, CompileFilter(job=job, limit=1))
    events = gpu_events.open_events(reader, job_names(reader, job))
    compiles = gpu_events.with_roles(events, skim_job(reader, job, CompileFilter(), Brief))
    oldest = list(itertools.islice(compiles, 1))
    start = oldest[0].start_us if oldest else next(each.start_us for each in reader.jobs() if each.name == job)
    end = max([start, *map(end_us, newest), *(mark.time_us for mark in marks)])
    since, until = start if since_us is None else since_us, _FOREVER_US if until_us is None else until_us
    drawn = ranks
    if first_rank is not None:
        last = first_rank if last_rank is None else last_rank
        drawn = {rank for rank in ranks if rank is not None and first_rank <= rank <= last}
    lanes = Lanes(drawn, (end if until_us is None else until_us) - since)
    totals, pending = dict[str, KernelTotals](), 0
    for each in itertools.chain(oldest, compiles):
        if (own := totals.get(each.kernel)) is None:
            own = totals[each.kernel] = KernelTotals(each.kernel)
        own.add(each)
        if each.passes_state == "pending":
            pending += 1
        if (own_end := end_us(each)) > end:
            end = own_end
        if each.start_us <= until and own_end >= since:
            lanes.add(each, own_end)
    kernels = kernel_rows(totals.values(), sort)
    listed = [row for row in kernels if kernel.lower() in row.kernel.lower()]
    if reverse:
        listed.reverse()
        listed.sort(key=lambda row: getattr(row, sort or "kernel") is None)
    return JobOverview(
        job=job,
        start_us=start,
        end_us=end,
        ranks=len(ranks - {None}),
        pending=pending,
        marks=len(marks),
        gpu_events=len(events),
        kernel_count=len(kernels),
        totals=JobTotals.of(kernels),
        kernels=first_page(listed, limit, offset),
        timeline=Timeline(
            start_us=since,
            end_us=end if until_us is None else until_us,
            lanes=lanes.drawn(),
            marks=first_and_last(mark for mark in marks if since <= mark.time_us <= until),
        ),
    )
