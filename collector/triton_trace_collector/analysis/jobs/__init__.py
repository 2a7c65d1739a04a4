"""Finds the job that a user names, and groups its compiles."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, TypeVar

from triton_trace_collector.analysis.jobs.scheduler_ids import has_compiles, job_names, skim_job
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import Brief, Compile
from triton_trace_collector.model.reader import CompileFilter, Reader

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_LISTED = 5
_PROBE = re.compile(r"doctor-\d{8}-\d{6}-[0-9a-f]{4}")  # the job that `triton-trace doctor` sends


def job_compiles(reader: Reader, reference: str | None, *, may_be_empty: bool = False) -> tuple[str, list[Compile]]:
    """Return the name that `find_job` gives, and the job's compiles, oldest first, as `Reader.skim` reads them."""
    job = find_job(reader, reference, may_be_empty=may_be_empty)
    return job, list(_with_shared_texts(skim_job(reader, job, CompileFilter(), Compile)))


def find_job(reader: Reader, reference: str | None, *, may_be_empty: bool = False) -> str:
    """Return the name of the job with this name, scheduler id or unique prefix. An id of several jobs stays as it is.

    With None, it is the newest job. One that ended before its first compile is refused, unless `may_be_empty`.
    """
    if reference and (parts := [name for name in job_names(reader, reference) if has_compiles(reader, name)]):
        return parts[0] if len(parts) == 1 else reference
    jobs = sorted(reader.jobs(), key=lambda job: job.end_us)
    # An imported job is never the newest, and never makes a prefix ambiguous, where one of the user's own fits.
    own = [job for job in jobs if not job.imported]
    names = [job.name for job in (own if any(job.name.startswith(reference or "") for job in own) else jobs)]
    if not names:
        raise NotFoundError("No job has been traced here yet. Run one with `triton-trace run -- COMMAND`.")
    if reference is None:
        matches = ([name for name in names if not is_probe(name)] or names)[-1:]
    elif reference in names:
        matches = [reference]
    else:
        matches = [name for name in names if reference and name.startswith(reference)]
    if not matches:
        raise NotFoundError(f"No job is named {reference!r}. The newest are {_listed(names)}.")
    if len(matches) > 1:
        raise TraceError(f"Several jobs start with {reference!r}, such as {_listed(matches)}. Give a longer name.")
    if not (may_be_empty or has_compiles(reader, matches[0])):
        raise NotFoundError(f"The job {matches[0]!r} has no compile. `triton-trace report` says why.")
    return matches[0]


def end_us(compile: Brief) -> int:
    return compile.start_us + int(compile.duration_ms * 1000)


def is_probe(job: str | None) -> bool:
    return bool(_PROBE.fullmatch(job or ""))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group items by key, keeping their order."""
    groups: defaultdict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _with_shared_texts(rows: Iterable[Compile]) -> Iterator[Compile]:
    """Keep one copy of each long text that many rows have. That saves a third of the memory, and speeds up grouping."""
    shared = dict[Any, Any]().setdefault
    for row in rows:
        row.kernel = shared(row.kernel, row.kernel)
        row.hash = shared(row.hash, row.hash)
        row.recipe = shared(row.recipe, row.recipe)
        row.instructions = shared(row.instructions, row.instructions)
        row.process = shared(row.process, row.process)
        yield row


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, reversed(names[-_LISTED:])))
