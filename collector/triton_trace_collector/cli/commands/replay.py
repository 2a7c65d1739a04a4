"""`triton-trace replay`."""

from __future__ import annotations

import contextlib
import signal
import tempfile
import time
from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.errors import TraceError

if TYPE_CHECKING:
    from triton_trace.replay.task import Task
    from triton_trace_collector.actions.replay_worker import Worker
    from triton_trace_proto.recipe import ReplayResult

_IDLE_SECONDS = 1.0
_SURVEY_SECONDS = 30.0


def replay(
    follow: Annotated[bool, typer.Option("--follow", help="Keep going, and replay recipes as they arrive.")] = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Replay the recipes that are still pending, with the Triton of this environment.

    A recipe needs the build of Triton that compiled it. The exit code is 1 if any is left for another machine.
    """
    from triton_trace.spool.destination import Destination
    from triton_trace_collector.actions.replay_worker import Worker

    settings = options.settings(folder, endpoint, token)
    destination = Destination.of(settings) if settings.endpoint else None
    replayed = 0

    def announce(task: Task, result: ReplayResult) -> None:
        nonlocal replayed
        replayed += 1
        output.show(f"{units.short_id(task.compile_id)}  {task.kernel}: {_outcome(result)}", page=False)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        options.opened(settings) as traces,
        tempfile.TemporaryDirectory(prefix="triton-trace-replay-", ignore_cleanup_errors=True) as scratch,
        contextlib.closing(Worker(traces, destination, scratch, announce)) as worker,
    ):
        if follow:
            with contextlib.suppress(KeyboardInterrupt):
                _follow(worker)
            return
        while worker.step():
            pass
        left = worker.left()
    if left:
        raise TraceError("; ".join(_reasons(left)))
    if not replayed:
        output.note("No recipe is waiting for replay.", "dim")


def _follow(worker: Worker) -> None:
    if isinstance(build := worker.build(), str):
        raise TraceError(f"{build}; a replay worker needs the Triton that the jobs use")
    output.note(f"Replaying recipes of {build} as they arrive.")
    said: set[str] = set()
    problem, surveyed_at = None, float("-inf")
    while True:
        try:
            if worker.step():
                problem = None
                continue
            if time.monotonic() - surveyed_at > _SURVEY_SECONDS:
                left, surveyed_at = worker.left(), time.monotonic()
                for line in _reasons(Counter({reason: left[reason] for reason in left.keys() - said})):
                    output.note(line, "yellow")
                said = set(left)
        except (TraceError, OSError) as error:
            if str(error) != problem:
                output.note(f"{error}; trying again", "yellow")
            problem = str(error)
        time.sleep(_IDLE_SECONDS)


def _reasons(left: Counter[str]) -> list[str]:
    return [
        f"{units.counted(count, 'recipe')} left: {'each' if count > 1 else 'it'} {why}" for why, count in left.items()
    ]


def _outcome(result: ReplayResult) -> str:
    passes = units.counted(len(result.passes), "pass")
    if (error := result.error) is None:
        return passes
    if result.outcome == "gave_up":
        return f"{passes}, then {error.message.partition(chr(10))[0]}"
    return f"{passes}; {result.outcome} in {error.pass_name or error.stage}"


def register(app: typer.Typer) -> None:
    app.command("replay")(replay)
