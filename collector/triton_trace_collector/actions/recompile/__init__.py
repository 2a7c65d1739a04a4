"""Compiles recorded kernels again from their recorded source, into a new job."""

import contextlib
import os
import tempfile
from collections.abc import Sequence

from triton_trace.base.settings import Settings
from triton_trace_collector.actions import delivery
from triton_trace_collector.actions.programs.launcher import require_folder
from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.actions.recompile import checks, job_name, results
from triton_trace_collector.actions.recompile.changes import Changes
from triton_trace_collector.actions.recompile.originals import Original, combined_role, find_originals
from triton_trace_collector.actions.recompile.results import Attempt
from triton_trace_collector.actions.recompile.tasks import Planner
from triton_trace_collector.actions.recompile.workers import Workers
from triton_trace_collector.actions.trust import TrustedRecord, read_records
from triton_trace_collector.bundle.script.values import UnrepeatableError
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.recompile import Recompilation
from triton_trace_proto import ids
from triton_trace_proto.recompile_tasks import ProbeAnswer, Request


def recompile(
    reference: str,
    job: str,
    settings: Settings,
    changes: Changes,
    *,
    workers: int | None,
    timeout: float,
    replay: bool,
    trust: bool,
) -> Recompilation:
    """Compile a job's variants, or one compile, into the new job `job`. Nothing is recorded if a change is refused."""
    count = len(os.sched_getaffinity(0)) if workers is None else workers
    if count < 1:
        raise TraceError("--workers must be at least 1")
    if not 0 < timeout < 1e8:
        raise TraceError("--timeout must be above 0, and below 3 years")
    if os.path.isfile(settings.dir) and not settings.endpoint:
        raise TraceError("a bundle cannot hold the new job: `triton-trace import` it first")
    job = job.strip()
    settings = settings._replace(job=job, kernels=(), timing="off", gpu_faults="off", exit_wait=0)
    with (
        open_traces(settings.location, token=settings.token) as traces,
        tempfile.TemporaryDirectory(prefix="triton-trace-") as scratch,
    ):
        job_name.require_new(traces, job)
        original_job, originals = find_originals(traces, reference)
        if changes.ir and len(originals) > 1:
            raise TraceError(f"--ir is for one compile, but {reference!r} has {len(originals)} variants: give an id")
        compiled = [each.row.id for each in originals if each.row.frontend != "interpreter"]
        records = read_records(traces, compiled, trust=trust)
        require_folder(settings.dir)
        pool = Workers(settings, changes.python, scratch, changes.skipped_passes)
        triton = pool.probe(checks.probe_request(changes, originals))
        notes = checks.check_passes(traces, changes.skipped_passes, triton, originals)
        attempts = _plan(Planner(traces, changes, triton), originals, records, changes, triton)
        with job_name.reserved(traces, job):
            _run(pool, attempts, count, timeout)
            has_hung = any(each.ending and each.ending.timed_out for each in attempts)  # then so would its replay
            delivered = delivery.finish(settings, replay=replay, timeout=timeout if has_hung else None)
        if not delivered.done:
            notes.append(
                f"Not all is replayed and delivered: {delivery.unfinished(delivered)}. `triton-trace flush` goes on."
            )
        kernels = results.kernels(traces, job, attempts, timeout)
    return Recompilation(
        job=job,
        original_job=original_job,
        triton_version=triton.triton_version,
        ok=all(each.status in ("ok", "rejected") for each in kernels),
        kernels=kernels,
        notes=[*results.target_notes(attempts), *notes],
    )


def _plan(
    planner: Planner,
    originals: Sequence[Original],
    records: dict[str, TrustedRecord],
    changes: Changes,
    triton: ProbeAnswer,
) -> list[Attempt]:
    """Return an attempt for each variant. Those that differ only in what the user changed become one."""
    attempts: dict[str, Attempt] = {}
    for original in sorted(originals, key=lambda each: each.role != "used"):
        try:
            if original.row.id not in records:
                raise UnrepeatableError("it ran in the interpreter, which compiles nothing")
            plan = planner.plan(records[original.row.id])
        except UnrepeatableError as error:
            key = f"{original.row.kernel} {error}" if original.row.hash is None else original.row.id
            attempts.setdefault(key, Attempt(original, reason=str(error)))
        else:
            first = attempts.setdefault(ids.digest(ascii(plan.task).encode()), Attempt(original, plan))
            first.original.role = combined_role([first.original.role, original.role])
    if any(each.plan for each in attempts.values()):
        checks.check_names(changes, {*planner.constexprs, *triton.options})
    return sorted(attempts.values(), key=lambda each: each.original.row.start_us)


def _run(pool: Workers, attempts: Sequence[Attempt], count: int, timeout: float) -> None:
    # The slowest first, so that none is left to run alone at the end.
    planned = sorted((each for each in attempts if each.plan), key=lambda each: -each.original.row.duration_ms)
    requests = [
        Request(each.plan.task, each.original.row.id, each.original.role, each.plan.attributes, timeout)
        for each in planned
        if each.plan
    ]
    with progress_bar("Compiling") as update, contextlib.closing(pool.run(requests, count)) as endings:
        update(0, len(requests))
        for done, (index, ending) in enumerate(endings, 1):
            planned[index].ending = ending
            update(done, len(requests))
