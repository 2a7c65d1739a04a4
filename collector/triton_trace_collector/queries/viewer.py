"""Queries for the viewer's pages. Their results stay small for a large job."""

from triton_trace_collector.analysis import gpu_events
from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.analysis.jobs import job_compiles, overview, perfetto
from triton_trace_collector.analysis.jobs.scheduler_ids import job_names, read_jobs
from triton_trace_collector.base.paging import first_page
from triton_trace_collector.model.overview import JobOverview, JobTotals, KernelOrder, TextPlace
from triton_trace_collector.model.reader import Reader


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
    job, compiles = job_compiles(reader, job, may_be_empty=True, unread=overview.UNREAD)
    gpu_events.add_roles(reader, compiles)
    marks = read_jobs(reader, job, reader.marks)
    start = compiles[0].start_us if compiles else next(each.start_us for each in reader.jobs() if each.name == job)
    end = max([start, *map(overview.end_us, compiles), *(mark.time_us for mark in marks)])
    since, until = start if since_us is None else since_us, end if until_us is None else until_us
    drawn = compiles
    if (since, until) != (start, end):
        drawn = [each for each in drawn if each.start_us <= until and overview.end_us(each) >= since]
    if first_rank is not None:
        last = first_rank if last_rank is None else last_rank
        drawn = [each for each in drawn if each.rank is not None and first_rank <= each.rank <= last]
    kernels = overview.kernel_rows(compiles, sort)
    listed = [row for row in kernels if kernel.lower() in row.kernel.lower()]
    if reverse:
        listed.reverse()
        listed.sort(key=lambda row: getattr(row, sort or "kernel") is None)
    return JobOverview(
        job=job,
        start_us=start,
        end_us=end,
        ranks=len({each.rank for each in compiles} - {None}),
        pending=[each.passes_state for each in compiles].count("pending"),
        marks=len(marks),
        gpu_events=sum(not event.ended for event in reader.gpu_events(job_names(reader, job))),
        kernel_count=len(kernels),
        totals=JobTotals.of(kernels),
        kernels=first_page(listed, limit, offset),
        timeline=overview.timeline(drawn, marks, since, until),
    )


def text_place(reader: Reader, digest: str) -> TextPlace | None:
    """A compile that has the text with this digest, and the pass or stage that made it."""
    compile_id = reader.compile_with(digest)
    if compile_id is None:
        return None
    detail = reader.detail(compile_id)
    place = TextPlace(id=detail.id, kernel=detail.kernel, job=detail.job)
    if version := next((each for each in snapshots.history(detail) if each.digest == digest), None):
        place.stage, place.pass_index, place.pass_name = version.stage, version.pass_index, version.pass_name
    return place


def perfetto_trace(reader: Reader, job: str | None = None, detailed: int | None = None) -> bytes:
    """A job's timeline in Perfetto's JSON format. The `detailed` longest compiles also get their stages and passes."""
    return perfetto.trace(reader, *job_compiles(reader, job), perfetto.DETAILED if detailed is None else detailed)
