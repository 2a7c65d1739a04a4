"""`triton-trace ls`."""

from __future__ import annotations

import re
import time
from datetime import datetime
from typing import Annotated, Any, get_args

import typer

from triton_trace_collector.actions import drops
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output, store_options
from triton_trace_collector.cli.views import compiles
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import PassesState, Status
from triton_trace_collector.model.jobs import Job
from triton_trace_proto import quantities

_PAGE = 100
_HASH_DIGITS = 64


def _filter(flag: str, metavar: str, help: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=help, rich_help_panel="Filters")


def ls(
    job: Annotated[str | None, _filter("--job", "JOB", "Only this job.")] = None,
    kernel: Annotated[str | None, _filter("--kernel", "GLOB", "A kernel's name, or a glob.")] = None,
    rank: Annotated[int | None, _filter("--rank", "N", "Only this rank.")] = None,
    status: Annotated[str | None, _filter("--status", "STATUS", f"One of {', '.join(get_args(Status))}.")] = None,
    cache: Annotated[str | None, _filter("--cache", "CACHE", "hit or miss.")] = None,
    target: Annotated[str | None, _filter("--target", "TARGET", "Such as cuda:90 or hip:gfx942.")] = None,
    hash: Annotated[str | None, _filter("--hash", "HASH", "Triton's own hash of the kernel.")] = None,
    passes: Annotated[str | None, _filter("--passes", "STATE", f"One of {', '.join(get_args(PassesState))}.")] = None,
    since: Annotated[
        str | None, _filter("--since", "WHEN", "An age such as 10m or 2d, or an ISO date and time.")
    ] = None,
    until: Annotated[str | None, _filter("--until", "WHEN", "The same, for the end.")] = None,
    limit: Annotated[
        int | None,
        typer.Option("--limit", "-n", min=1, metavar="N", help=f"The newest N. The table's default: {_PAGE}."),
    ] = None,
    page: Annotated[int, typer.Option("--page", min=1, metavar="N", help="The Nth page back from the newest.")] = 1,
    jobs: Annotated[bool, typer.Option("--jobs", help="List jobs, not compiles.")] = False,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """List compiles, oldest first."""
    where: dict[str, Any] = {
        "job": job,
        "kernel": kernel,
        "rank": rank,
        "status": status and status.lower(),
        "cache": cache and cache.lower(),
        "target": target and _target(target),
        "hash": hash and hash.lower(),
        "passes_state": passes and passes.lower(),
        "since_us": _moment("--since", since),
        "until_us": _moment("--until", until),
    }
    where = {name: value for name, value in where.items() if value is not None}
    if jobs and (where or page > 1):
        raise typer.BadParameter("--jobs takes --limit, but no filter and no --page")
    size = limit or (None if json and page == 1 else _PAGE)
    settings = options.settings(folder, endpoint, token)
    with options.opened(settings, must_exist=bool(folder)) as traces:
        if jobs:
            _list_jobs(traces.jobs()[-(limit or 0) :], json)
            return
        rows = traces.compiles(**where, limit=size and size * page + 1)
        older = size is not None and len(rows) > size * page
        if size:
            rows = rows[-size * page : -size * (page - 1) or None]
        if json:
            output.print_json(rows)
        elif rows:
            output.show(compiles.table(rows, without=["job"] if len({row.job for row in rows}) == 1 else []))
            if older:
                output.note(f"There are older compiles: add --page {page + 1}, or a larger --limit.", "dim")
        elif where or page > 1:
            output.note(f"No compile fits. {_hint(traces.jobs() if job else [], job, hash)}")
        else:
            place = settings.endpoint or settings.dir
            output.note(f"No compiles in {place} yet. Try `triton-trace demo`, or `triton-trace run -- python job.py`.")
        waiting = [] if rows else drops.undelivered(settings.dir)
        for line in [*waiting, *drops.describe(traces.drops(job=job), None if job else settings.dir)]:
            output.note(line, "yellow")


def _list_jobs(jobs: list[Job], json: bool) -> None:
    if json:
        output.print_json(jobs)
        return
    rows = [
        (j.name, units.moment(j.start_us), j.ranks, j.compiles, j.failed, j.running, units.duration(j.compile_ms))
        for j in jobs
    ]
    output.show(output.table(["*job", "started", ">ranks", ">compiles", ">failed", ">running", ">compiling"], rows))


def _target(text: str) -> str:
    from triton_trace import nogpu

    try:
        return str(nogpu.parse_target(text, needs_limits=False))
    except nogpu.TargetError:  # a job may have run on a GPU that we do not know
        return text


def _hint(jobs: list[Job], job: str | None, hash: str | None) -> str:
    alike = [each.name for each in jobs if job and each.name.startswith(job)]
    if alike and job not in alike:
        return f"--job takes a whole name, such as {alike[-1]}."
    if hash and len(hash) < _HASH_DIGITS:
        return "--hash takes a whole hash, as `triton-trace show --full` gives it."
    return "`triton-trace ls --jobs` lists the jobs."


def _moment(flag: str, text: str | None) -> int | None:
    if text is None:
        return None
    if re.fullmatch(r"[\d.]+ *[^\W\d]+", text.strip()):
        age = store_options.parsed(flag, text, quantities.seconds)
        return max(int((time.time() - age) * 1e6), 0)
    try:
        return int(datetime.fromisoformat(text.strip().replace("Z", "+00:00")).timestamp() * 1e6)
    except (ValueError, OverflowError):
        raise TraceError(
            f"{flag} takes an age such as 10m or 2d, or a time such as 2026-01-31T14:00, not {text}"
        ) from None


def register(app: typer.Typer) -> None:
    app.command("ls")(ls)
