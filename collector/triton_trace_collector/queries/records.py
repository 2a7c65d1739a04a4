"""Queries that list and show stored records."""

from operator import attrgetter
from typing import Literal

from triton_trace_collector.analysis import failures, gpu_events
from triton_trace_collector.analysis.ir import machine_code, snapshots
from triton_trace_collector.analysis.jobs.scheduler_ids import matching_compiles, read_jobs
from triton_trace_collector.analysis.recompiles import why
from triton_trace_collector.base import units
from triton_trace_collector.base.paging import check_page, newest_page
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.compiles import Compile, CompileDetail, PassesState, PendingRecipe, Status
from triton_trace_collector.model.configuration import add_where_missing
from triton_trace_collector.model.jobs import Drop, Job, Mark
from triton_trace_collector.model.labels import parse_filter
from triton_trace_collector.model.launches import Autotune, LaunchWindow
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_collector.model.trials import PendingTrial
from triton_trace_proto import backends

MAX_PENDING_RECIPES = 1000


def compiles(
    reader: Reader,
    *,
    job: str | None = None,
    kernel: str | None = None,
    rank: int | None = None,
    status: Status | None = None,
    cache: Literal["hit", "miss"] | None = None,
    target: str | None = None,
    hash: str | None = None,
    passes_state: PassesState | None = None,
    label: dict[str, str | int | float | bool] | list[str] | str | None = None,
    since_us: int | None = None,
    until_us: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Compile]:
    """Compiles, oldest first. `kernel` may be a glob. `limit` keeps the newest, after `offset` newer ones.

    `label` is a dict, or one or several NAME=VALUE texts.
    """
    check_page(limit, offset)
    rows = matching_compiles(
        reader,
        CompileFilter(
            job=job,
            kernel=kernel,
            rank=rank,
            status=status,
            cache=cache,
            target=target,
            hash=hash,
            passes_state=passes_state,
            labels=parse_filter(label),
            since_us=since_us,
            until_us=until_us,
            limit=limit,
            offset=offset,
        ),
    )
    gpu_events.add_roles(reader, rows)
    add_where_missing(reader, rows)
    return rows


def show(reader: Reader, id: str) -> CompileDetail:
    """One compile in full. `id` may be a unique prefix, or a kernel's name for its newest compile."""
    detail = reader.detail(reader.resolve(id))
    detail.reasons = why.reasons(reader, detail)
    gpu_events.add_events(reader, detail)
    failures.add_advice(detail)
    return detail


def ir(reader: Reader, id: str, stage: str | None = None, pass_index: int | None = None) -> bytes:
    """A stage's output byte for byte, the SASS, or the text after a pass. With neither, the last text stage."""
    if stage is not None and pass_index is not None:
        raise TraceError("give a stage or a pass, not both")
    detail = reader.detail(reader.resolve(id))
    name = f"{detail.kernel} {units.short_id(detail.id)}"
    if pass_index is not None:
        version = snapshots.after_pass(detail, snapshots.find_pass(detail, pass_index))
        return snapshots.own_text(reader, detail, version.digest)
    if stage == backends.SASS.name:
        return reader.attachment(machine_code.sass_version(reader, detail).digest)
    digests = {each.name: each.ir for each in detail.stages if each.ir}
    if stage is None:
        stage = next((each for each in reversed(digests) if each not in backends.BINARY_STAGES), None)
    if stage is None or not digests:
        raise NotFoundError(f"{name} has no IR")
    if stage not in digests:
        raise NotFoundError(f"{name} has no IR of the stage {stage[:100]!r}; it has {', '.join(digests)}")
    if stage in detail.missing_ir:
        raise NotFoundError(f"the store lacks the {stage} of {name}: {snapshots.why_missing(detail)}")
    return reader.attachment(digests[stage])


def attachment(reader: Reader, digest: str, id: str | None = None) -> bytes:
    """The attachment with this SHA-256. With `id`, paths in a pass's IR are those of that compile."""
    if id is None:
        return reader.attachment(digest)
    return snapshots.own_text(reader, reader.detail(reader.resolve(id)), digest)


def jobs(reader: Reader, *, limit: int | None = None, offset: int = 0) -> list[Job]:
    """Jobs, oldest first."""
    check_page(limit, offset)
    return newest_page(reader.jobs(None if limit is None else min(limit + offset, 2**62)), limit, offset)


def autotunes(
    reader: Reader,
    job: str | None = None,
    id: str | None = None,
    *,
    kernel: str | None = None,
    rank: int | None = None,
    limit: int | None = None,
    offset: int = 0,
) -> list[Autotune]:
    """Autotunings, oldest first: all, a job's, or those that `id` is or took part in."""
    if job is None:
        found = reader.autotunes(id=id)
    else:
        found = read_jobs(reader, job, lambda name: reader.autotunes(job=name, id=id))
    found = [each for each in found if kernel in (None, each.kernel) and rank in (None, each.rank)]
    return newest_page(sorted(found, key=attrgetter("start_us")), limit, offset)


def launch_windows(reader: Reader, id: str, *, limit: int | None = None, offset: int = 0) -> list[LaunchWindow]:
    """A compile's launches over time, one window per process and minute."""
    return newest_page(reader.launch_windows(reader.resolve(id)), limit, offset)


def marks(reader: Reader, job: str, *, limit: int | None = None, offset: int = 0) -> list[Mark]:
    """The job's calls of `mark()`, with their times."""
    return newest_page(sorted(read_jobs(reader, job, reader.marks), key=attrgetter("time_us")), limit, offset)


def drops(reader: Reader, job: str | None = None, *, limit: int | None = None, offset: int = 0) -> list[Drop]:
    """Counts of the records that tracers dropped, by reason."""
    return newest_page(reader.drops() if job is None else read_jobs(reader, job, reader.drops), limit, offset)


def pending_recipes(reader: Reader, limit: int = 100, triton_build: str | None = None) -> list[PendingRecipe]:
    """Recipes that have no result and that no worker holds, most urgent first."""
    return reader.pending_recipes(min(max(limit, 0), MAX_PENDING_RECIPES), triton_build)


def pending_trials(reader: Reader, limit: int = 100, triton_build: str | None = None) -> list[PendingTrial]:
    """Trials that were queued and have no result."""
    return reader.pending_trials(min(max(limit, 0), MAX_PENDING_RECIPES), triton_build)
