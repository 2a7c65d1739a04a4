"""Finds the job that a user names, and groups its compiles."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from triton_trace_collector.analysis.jobs.scheduler_ids import matching_compiles
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import SELDOM_READ, CompileFilter, Reader

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_LISTED = 5
_PROBE = re.compile(r"doctor-\d{8}-\d{6}-[0-9a-f]{4}")  # the job that `triton-trace doctor` sends


def job_compiles(
    reader: Reader, reference: str | None, *, may_be_empty: bool = False, unread: tuple[str, ...] = SELDOM_READ
) -> tuple[str, list[Compile]]:
    """Return the name and compiles, oldest first, of the job with this name, scheduler id or unique prefix.

    With None, it is the newest job. One that ended before its first compile is refused, unless `may_be_empty`. The rows
    lack the `unread` fields.
    """
    if reference and (rows := matching_compiles(reader, CompileFilter(job=reference, unread=unread))):
        is_one_job = rows[0].job == reference or all(row.job == rows[0].job for row in rows)
        return (is_one_job and rows[0].job) or reference, rows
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
    rows = reader.compiles(CompileFilter(job=matches[0], unread=unread))
    if not rows and not may_be_empty:
        raise NotFoundError(f"The job {matches[0]!r} has no compile. `triton-trace report` says why.")
    return matches[0], rows


def is_probe(job: str | None) -> bool:
    return bool(_PROBE.fullmatch(job or ""))


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    """Group items by key, keeping their order."""
    groups: defaultdict[K, list[T]] = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, reversed(names[-_LISTED:])))
