"""Makes sure that the new job's name is free, and that two commands do not take it at once."""

import contextlib
import functools
import os
import time
from collections.abc import Iterator

from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.errors import TraceError
from triton_trace_proto import ids

_LEASE_SECONDS = 300  # it must last until the job's first record has arrived
_SHORTEST_LEASE_SECONDS = 1
_POLL_SECONDS = 0.2


def require_new(traces: Traces, job: str) -> None:
    if not (job and job.isprintable()):
        raise TraceError("--job must be a printable name for the new job")
    if traces.compiles(job=job, limit=1):
        raise TraceError(f"there is a job named {job!r} already; give --job a new name, so that the two are not mixed")


@contextlib.contextmanager
def reserved(traces: Traces, job: str) -> Iterator[None]:
    """Hold a lease on the name. While another command has it, wait to see whether that one records anything."""
    lease = functools.partial(traces.transport.lease, ids.digest(f"job {job}".encode()), os.urandom(8).hex())
    if not lease(_LEASE_SECONDS):
        with progress_bar("Waiting for another recompile into this job"):
            while not lease(_LEASE_SECONDS):
                require_new(traces, job)
                time.sleep(_POLL_SECONDS)
    try:
        require_new(traces, job)
        yield
    finally:
        with contextlib.suppress(TraceError):  # then it runs out by itself
            lease(_SHORTEST_LEASE_SECONDS)
