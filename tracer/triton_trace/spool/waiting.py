"""Waits for a sidecar to finish its work, using only files, so that the job holds no socket.

A waiter keeps a file in the spool locked. The sidecar overwrites it with the progress of what was recorded before.
"""

import contextlib
import functools
import json
import os
import time
from collections.abc import Callable
from typing import Literal, NamedTuple

from triton_trace.spool import locks
from triton_trace.spool.starter import SidecarStarter
from triton_trace_proto import folder, ids

# convert: journals have become outbox messages. deliver: those are acknowledged too. replay: and no recipe waits.
Goal = Literal["convert", "deliver", "replay"]
ANSWER_BYTES = 2048
_POLL_SECONDS = 0.01
_SILENCE_SECONDS = 1.0
_MAX_STARTS = 3


class Progress(NamedTuple):
    """The sidecar's report to a waiting process: what is left to do, and what is in the way."""

    done: bool = False
    messages: int = 0  # in the outbox
    recipes: int = 0  # waiting for replay
    answering: bool = False  # the destination accepted the latest request
    problem: str | None = None  # why the work does not advance
    stuck: bool = False  # it has failed repeatedly since this wait began, or in a way that waiting will not fix
    dropped: int = 0  # spans and attachments, since this wait began
    note: str | None = None  # about recipes that were left for a machine that has what they need


@functools.lru_cache(maxsize=1024)
def owner_key(owner: str) -> str:
    """Hash a job's owner name into a form that can be part of a waiter's file name."""
    return ids.digest(owner.encode(errors="backslashreplace"))[:32]


def wait(
    starter: SidecarStarter,
    goal: Goal,
    *,
    owner: str | None = None,
    timeout: float | None = None,
    until_stuck: bool = False,
    report: Callable[[Progress], object] | None = None,
) -> Progress:
    """Wait until the sidecar reaches `goal` or `timeout` passes. With no timeout, or `until_stuck`, stop if stuck.

    With an `owner` (see `Origin.owner`), the goal `replay` covers only that job's recipes.
    """

    def should_give_up(progress: Progress, elapsed: float) -> bool:
        if report is not None:
            report(progress)
        return progress.stuck if timeout is None else elapsed >= timeout or (until_stuck and progress.stuck)

    return _wait(starter, goal, should_give_up, owner)


def wait_at_exit(starter: SidecarStarter, limit: float) -> None:
    """Wait up to `limit` seconds for delivery, but only briefly if the destination does not answer."""

    def should_give_up(progress: Progress, elapsed: float) -> bool:
        timeout = limit if progress.answering else min(limit, _SILENCE_SECONDS)
        return progress.problem is not None or elapsed >= timeout - _POLL_SECONDS

    _wait(starter, "deliver", should_give_up)


def _wait(
    starter: SidecarStarter, goal: Goal, should_give_up: Callable[[Progress, float], bool], owner: str | None = None
) -> Progress:
    began, starts, progress = time.monotonic(), 0, Progress()
    name = f"{os.urandom(8).hex()}.{owner_key(owner) if owner else ''}.{goal}"
    path = os.path.join(starter.spool.waiters, name)
    try:
        folder.make_private(starter.spool.waiters)
        starter.offer_interpreter()
        file = locks.create_locked(path, b" " * ANSWER_BYTES)
    except OSError as error:
        return Progress(problem=f"cannot write to {starter.spool.folder}: {error.strerror}", stuck=True)
    try:
        while True:
            with contextlib.suppress(ValueError, TypeError):  # not answered yet, or half written
                progress = Progress(*json.loads(os.pread(file.fd, ANSWER_BYTES, 0)))
            if progress.done or should_give_up(progress, time.monotonic() - began):
                if not progress.done:
                    starter.start()
                return progress
            if not file.links():
                return progress._replace(problem=f"{starter.spool.path} was removed", stuck=True)
            if starts == _MAX_STARTS and not locks.is_locked(starter.spool.lock_file):
                return progress._replace(problem=f"the sidecar cannot run: {_last_log_line(starter)}", stuck=True)
            if starts < _MAX_STARTS and starter.start() is not False:
                starts += 1
            time.sleep(_POLL_SECONDS)
    finally:
        file.close()
        with contextlib.suppress(OSError):
            os.unlink(path)


def _last_log_line(starter: SidecarStarter) -> str:
    path = starter.spool.log_file
    with contextlib.suppress(OSError, IndexError), open(path, errors="replace") as log:
        return f"{log.read().strip().splitlines()[-1]} (see {path})"
    return f"it left nothing in {path}"
