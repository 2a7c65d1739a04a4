from __future__ import annotations

import functools
from typing import Annotated, Any, get_args

import typer

from triton_trace_collector.actions import drops
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.cli.views import compiles
from triton_trace_collector.model.compiles import PassesState, Status
from triton_trace_collector.model.jobs import Job

_PAGE = 100
_HASH_DIGITS = 64


_filter = functools.partial(option, panel="Filters")


def ls(
    where: Location,
    job: Annotated[str | None, _filter("--job JOB", "Only this job.")] = None,
    kernel: Annotated[str | None, _filter("--kernel GLOB", "A kernel's name, or a glob.")] = None,
    rank: Annotated[int | None, _filter("--rank N", "Only this rank.")] = None,
    status: Annotated[str | None, _filter("--status STATUS", f"One of {', '.join(get_args(Status))}.")] = None,
    cache: Annotated[str | None, _filter("--cache CACHE", "hit or miss.")] = None,
    target: Annotated[str | None, _filter("--target TARGET", "Such as cuda:90 or hip:gfx942.")] = None,
    hash: Annotated[str | None, _filter("--hash HASH", "Triton's own hash of the kernel.")] = None,
    passes: Annotated[str | None, _filter("--passes STATE", f"One of {', '.join(get_args(PassesState))}.")] = None,
    label: Annotated[
        list[str] | None, _filter("--label NAME=VALUE", "Only compiles with this label. Repeat it to ask for several.")
    ] = None,
    since: Annotated[
        str | None, _filter("--since WHEN", "Started after this: an age (10m, 2d) or an ISO time.")
    ] = None,
    until: Annotated[str | None, _filter("--until WHEN", "Started before this.")] = None,
    limit: Annotated[int | None, option("--limit -n N", f"The newest N. The table's default: {_PAGE}.", min=1)] = None,
    page: Annotated[int, option("--page N", "The Nth page back from the newest.", min=1)] = 1,
    jobs: Annotated[bool, option("--jobs", "List jobs, not compiles.")] = False,
    json: options.Json = False,
) -> None:
    """List compiles, oldest first."""
    filters: dict[str, Any] = {
        "job": job,
        "kernel": kernel,
        "rank": rank,
        "status": status and status.lower(),
        "cache": cache and cache.lower(),
        "target": target and _normal_target(target),
        "hash": hash and hash.lower(),
        "passes_state": passes and passes.lower(),
        "label": label or None,
        "since_us": options.parse_time("--since", since),
        "until_us": options.parse_time("--until", until),
    }
    filters = {name: value for name, value in filters.items() if value is not None}
    if jobs and filters:
        raise typer.BadParameter("--jobs takes --limit and --page, but no filter")
    size = limit or (None if json and page == 1 else _PAGE)
    offset = (size or 0) * (page - 1)
    settings = where.settings()
    with where.open() as traces:
        if jobs:
            _list_jobs(traces.jobs(limit=size and size + 1, offset=offset), size, page, json)
            return
        rows = traces.compiles(**filters, limit=size and size + 1, offset=offset)
        older = size is not None and len(rows) > size
        rows = rows[older:]
        if json:
            output.print_json(rows)
        elif rows:
            output.show(compiles.table(rows, without=["job"] if len({row.job for row in rows}) == 1 else []))
            if older:
                output.note(f"There are older compiles: add --page {page + 1}, or a larger --limit.", "dim")
        elif filters or page > 1:
            output.note(f"No compile fits. {_hint_for_no_match(traces.jobs() if job else [], job, hash, label)}")
        elif traces.jobs(limit=1):
            output.note(
                "No compiles: Triton's driver could not start, or all were refused. `triton-trace report` says why.",
                "yellow",
            )
        else:
            place = settings.location
            output.note(f"No compiles in {place} yet. Try `triton-trace demo`, or `triton-trace run -- python job.py`.")
        crashed: dict[str, Any] = filters | {"status": "crashed"}
        if filters.get("status") == "failed" and traces.compiles(**crashed, limit=1):
            output.note("A job's count of failures includes crashes: --status crashed lists those.", "yellow")
        waiting = [] if rows else drops.undelivered(settings.dir)
        for line in [*waiting, *drops.describe(traces.drops(job=job), None if job else settings.dir)]:
            output.note(line, "yellow")


def _list_jobs(jobs: list[Job], size: int | None, page: int, json: bool) -> None:
    older = size is not None and len(jobs) > size
    jobs = jobs[older:]
    if json:
        output.print_json(jobs)
        return
    rows = [
        (j.name, units.moment(j.start_us), j.ranks, j.compiles, j.failed, j.running, units.duration(j.compile_ms))
        for j in jobs
    ]
    output.show(output.table(["*job", "started", ">ranks", ">compiles", ">failed", ">running", ">compiling"], rows))
    if older:
        output.note(f"There are older jobs: add --page {page + 1}, or a larger --limit.", "dim")


def _normal_target(text: str) -> str:
    from triton_trace_collector.actions.targets import known_target

    return known_target(text) or text


def _hint_for_no_match(jobs: list[Job], job: str | None, hash: str | None, label: list[str] | None) -> str:
    alike = [each.name for each in jobs if job and each.name.startswith(job)]
    if alike and job not in alike:
        return f"--job takes a whole name, such as {alike[-1]}."
    if hash and len(hash) < _HASH_DIGITS:
        return "--hash takes a whole hash, as `triton-trace show --full` gives it."
    if label:
        return "--label takes one name and its whole value. `triton-trace ls --fields labels` lists them."
    return "`triton-trace ls --jobs` lists the jobs."
