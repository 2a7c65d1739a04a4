"""Finds jobs by the id that Slurm or Ray gave them.

Such an id does not name one run, so the tracer names the job `ID[.PART][:CLUSTER]`. A part is a Slurm step, or a
command of the batch script.
"""

import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from triton_trace_collector.base.paging import newest_page
from triton_trace_collector.model.compiles import B, Compile
from triton_trace_collector.model.reader import CompileFilter, Reader

T = TypeVar("T")

_ID = re.compile(r"\d+(\.\d+)?|[0-9a-f]{8}")  # a Slurm job or step, or a Ray job


def has_compiles(reader: Reader, job: str) -> bool:
    return bool(reader.compiles(CompileFilter(job=job, limit=1)))


def job_names(reader: Reader, reference: str) -> list[str]:
    """Return the jobs with this scheduler id on the cluster that used it last. Any other name is returned as is."""
    if not _ID.fullmatch(reference) or has_compiles(reader, reference):
        return [reference]
    pattern = re.compile(re.escape(reference) + r"(?:\.[^:@]+)?(?P<cluster>:[^@]+)?")
    found = [(job, match["cluster"]) for job in reader.jobs() if (match := pattern.fullmatch(job.name))]
    if not found:
        return [reference]
    _, newest = max(found, key=lambda pair: pair[0].end_us)
    return [job.name for job, cluster in found if cluster == newest]


def read_jobs(reader: Reader, reference: str, read: Callable[[str], Iterable[T]]) -> list[T]:
    """Call `read` with the name of each job that the reference means, and join the results."""
    return [item for name in job_names(reader, reference) for item in read(name)]


def matching_compiles(reader: Reader, where: CompileFilter) -> list[Compile]:
    """As `Reader.compiles`, but the job may be a scheduler's id."""
    if where.job is None:
        return reader.compiles(where)
    names = job_names(reader, where.job)
    if len(names) == 1:
        return reader.compiles(replace(where, job=names[0]))
    rows = [row for name in names for row in reader.compiles(replace(where.from_the_newest(), job=name))]
    return newest_page(sorted(rows, key=lambda row: (row.start_us, row.id)), where.limit, where.offset)


def skim_job(reader: Reader, reference: str, where: CompileFilter, kind: type[B]) -> Iterator[B]:
    """As `Reader.skim`, for the jobs that a name or a scheduler's id means."""
    parts = [reader.skim(replace(where, job=name), kind) for name in job_names(reader, reference)]
    return parts[0] if len(parts) == 1 else heapq.merge(*parts, key=attrgetter("start_us", "id"))
