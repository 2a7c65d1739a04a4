"""Lets an open page learn cheaply that an answer about a job or compile is current, by `ETag` and `If-None-Match`.

A tag holds the time of the job's last records, so any collector of a fleet can check it. It also expires, since an
answer can change in rare ways that the job has no part in, such as retention.
"""

import contextlib
from typing import Any

from triton_trace_collector.analysis.jobs.scheduler_ids import has_compiles
from triton_trace_collector.base import clock
from triton_trace_collector.model.reader import CompileFilter, Reader

_JOB_PARAMETERS = ("job", "before", "after")
_SETTLE_MS = 5000  # by then, a write that began earlier has ended, also on a collector whose clock is a little behind
_LIFETIME_FACTOR = 100  # times the answer's CPU time, so that an idle page takes a hundredth of a core


def state_of_jobs(reader: Reader, arguments: dict[str, Any]) -> str | None:
    """Return a text that changes when the query's jobs do. It is None if it has none, or one is changing now.

    A query has the jobs that it names, and that of a compile that it names by its full id.
    """
    row = reader.row(arguments.get("id") or "")
    jobs = [row and row.job, *map(arguments.get, _JOB_PARAMETERS)]
    times = [_quiet_since_ms(reader, job) for job in jobs if job]
    return ".".join(map(str, times)) if times and None not in times else None


def make_tag(state: str, cpu_seconds: float) -> str:
    """Return the tag of an answer that was computed after `state` was read."""
    return f'W/"{state}-{clock.now_us() + round(cpu_seconds * _LIFETIME_FACTOR * 1e6)}"'


def is_current(tag: str, state: str) -> bool:
    tagged_state, _, until_us = tag.removeprefix("W/").strip('"').partition("-")
    with contextlib.suppress(ValueError):  # not a tag of ours
        return tagged_state == state and clock.now_us() < int(until_us)
    return False


def _quiet_since_ms(reader: Reader, job: str) -> int | None:
    received_ms = reader.received_ms(job)
    if received_ms is None:
        # Either version 0.1 stored the job, or this is a prefix or a scheduler's id, whose job may yet change.
        if not has_compiles(reader, job):
            return None
        received_ms = 0
    is_settled = clock.now_us() // 1000 - received_ms >= _SETTLE_MS
    # A running compile's time grows without any new record.
    return received_ms if is_settled and not reader.compiles(CompileFilter(job=job, status="running")) else None
