"""Queries for the viewer's long lists, which it asks for one page at a time."""

import heapq
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import attrgetter
from typing import Any, Literal, TypeVar

from msgspec.structs import replace

from triton_trace_collector.analysis import gpu_events
from triton_trace_collector.analysis.compare.variant_names import names_of
from triton_trace_collector.analysis.jobs.scheduler_ids import matching_compiles, read_jobs, skim_job
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model import labels
from triton_trace_collector.model.compiles import Brief, Compile, Status, is_alarm
from triton_trace_collector.model.jobs import Job
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.pages import AutotunePage, CompilePage, JobPage
from triton_trace_collector.model.reader import CompileFilter, Reader, page_newest_first

T = TypeVar("T", Job, Brief)

_LARGEST_PAGE = 1000
_NEWEST_FIRST = "-started"
_JOB_COLUMNS: dict[str, Callable[[Job], Any]] = {
    "job": attrgetter("name"),
    "status": attrgetter("failed", "running"),
    "started": attrgetter("start_us"),
    "ranks": attrgetter("ranks"),
    "compiles": attrgetter("compiles"),
    "compile_time": attrgetter("compile_ms"),
}
_COMPILE_COLUMNS: dict[str, Callable[[Brief], Any]] = {
    "kernel": attrgetter("kernel"),
    "status": attrgetter("status"),
    "passes": attrgetter("passes_state"),
    "cache": attrgetter("cache"),
    "target": attrgetter("target"),
    "rank": attrgetter("rank"),
    "started": attrgetter("start_us"),
    "time": attrgetter("duration_ms"),
    "regs": attrgetter("registers"),
    "spills": attrgetter("spill_store_bytes"),
    "launches": attrgetter("launches"),
    "per_launch": lambda row: row.gpu_median_us if row.gpu_reading in ACCURATE_READINGS else None,
}

Outcome = Literal["ok", "failed", "crashed", "rejected", "running", "lost"]


def job_page(reader: Reader, *, name: str = "", sort: str = _NEWEST_FIRST, page: int = 1, size: int = 25) -> JobPage:
    """One page of jobs. `name` is a part of the name, in any case. `sort` is a column, after a minus for descending."""
    start, end = _bounds(page, size)
    jobs, wanted = reader.jobs(end + 1 if sort == _NEWEST_FIRST and not name else None), name.lower()
    rows = _first_sorted((job for job in reversed(jobs) if wanted in job.name.lower()), _JOB_COLUMNS, sort, end + 1)
    return JobPage(rows=rows[start:end], more=len(rows) > end, total=len(jobs))


def compile_page(
    reader: Reader,
    *,
    job: str | None = None,
    kernel: str | None = None,
    rank: int | None = None,
    outcome: Outcome | None = None,
    cache: Literal["hit", "miss"] | None = None,
    label: str | None = None,
    sort: str = _NEWEST_FIRST,
    page: int = 1,
    size: int = 100,
) -> CompilePage:
    """One page of compiles, with their variants' names. `sort` is a column, after a minus for descending.

    The outcome `failed` is what a job counts as failed: crashes too, but no config that the autotuner rejected.
    """
    start, end = _bounds(page, size)
    where = CompileFilter(job=job, kernel=kernel, rank=rank, cache=cache, labels=labels.parse_filter(label))
    if sort == _NEWEST_FIRST and outcome not in ("failed", "rejected"):
        rows = _with_outcome(reader, replace(where, offset=start), outcome, size + 1)
        start, end = 0, size
    elif sort == _NEWEST_FIRST:
        rows = _with_outcome(reader, where, outcome, end + 1)
    elif job is None:
        raise TraceError(f"only the compiles of one job can be sorted by {sort!r:.40}")
    else:
        briefs = _first_sorted(_briefs(reader, job, where, outcome), _COMPILE_COLUMNS, sort, end + 1)
        ids = [row.id for row in briefs[start:]]
        whole = reader.rows(ids)
        rows, start, end = [whole[id] for id in ids if id in whole], 0, size
    shown = rows[start:end]
    gpu_events.add_roles(reader, shown)
    return CompilePage(rows=shown, more=len(rows) > end, variants=names_of(reader, shown))


def autotune_page(
    reader: Reader,
    job: str,
    *,
    kernel: str = "",
    rank: int | None = None,
    label: str | None = None,
    page: int = 1,
    size: int = 20,
) -> AutotunePage:
    """One page of a job's autotunings, oldest first. `kernel` is a part of the name, in any case."""
    start, end = _bounds(page, size)
    wanted = set(labels.parse_filter(label))
    everything = read_jobs(reader, job, lambda name: reader.autotunes(job=name))
    rows = [
        each
        for each in everything
        if kernel.lower() in each.kernel.lower() and rank in (None, each.rank)
        if wanted.issubset(labels.terms(each.labels))
    ]
    return AutotunePage(rows=rows[start:end], more=len(rows) > end, total=len(everything))


def variant_names(reader: Reader, ids: list[str] | str) -> dict[str, str]:
    """For each compile, what sets its variant apart from its kernel's others in the job, such as `n=1`."""
    ids = [ids] if isinstance(ids, str) else ids
    if len(ids) > _LARGEST_PAGE:
        raise TraceError(f"at most {_LARGEST_PAGE} compiles can be named at once, not {len(ids)}")
    rows = reader.rows(ids)
    return names_of(reader, [rows.get(id) or reader.detail(reader.resolve(id)) for id in ids])


def _bounds(page: int, size: int) -> tuple[int, int]:
    if not (1 <= page < 2**31 and 1 <= size <= _LARGEST_PAGE):
        raise TraceError(f"page counts from 1 and size from 1 to {_LARGEST_PAGE}, but they are {page} and {size}")
    return (page - 1) * size, page * size


def _with_outcome(reader: Reader, where: CompileFilter, outcome: Outcome | None, limit: int | None) -> list[Compile]:
    """Return the matching compiles, newest first: all of them, or at least `limit` if there are that many."""
    if outcome != "failed" and outcome != "rejected":
        return matching_compiles(reader, replace(where, status=outcome, limit=limit))[::-1]

    def newest(status: Status) -> Iterator[Compile]:
        def fetch(until_us: int | None, size: int) -> list[Compile]:
            return matching_compiles(reader, replace(where, status=status, until_us=until_us, limit=size))

        fits = is_alarm if outcome == "failed" else attrgetter("rejected")
        return islice(filter(fits, page_newest_first(fetch, None, _LARGEST_PAGE)), limit)

    return sorted((*newest("failed"), *newest("crashed")), key=attrgetter("start_us", "id"), reverse=True)


def _briefs(reader: Reader, job: str, where: CompileFilter, outcome: Outcome | None) -> Iterable[Brief]:
    if outcome == "failed" or outcome == "rejected":
        return _with_outcome(reader, where, outcome, None)
    return skim_job(reader, job, replace(where, status=outcome), Brief)


def _first_sorted(rows: Iterable[T], columns: dict[str, Callable[[T], Any]], sort: str, count: int) -> list[T]:
    """Return the first rows in a column's order. Unknown values come last, and of equal ones the newest leads."""
    column = columns.get(sort.removeprefix("-"))
    if column is None:
        raise TraceError(f"this list cannot be sorted by {sort!r:.40}; the columns are {', '.join(columns)}")
    if sort.startswith("-"):
        return heapq.nlargest(count, rows, key=lambda row: ((value := column(row)) is not None, value, row.start_us))
    return heapq.nsmallest(count, rows, key=lambda row: ((value := column(row)) is None, value, -row.start_us))
