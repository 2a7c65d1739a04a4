"""What commands ask of the sidecars of a folder."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from triton_trace import locks
from triton_trace.destination import Destination
from triton_trace.settings import Settings
from triton_trace.sidecar import waiting
from triton_trace.sidecar.starter import Starter, destination_path, lock_path
from triton_trace.sidecar.waiting import Progress
from triton_trace_proto import folder

_CATCH_UP_SECONDS = 120.0


class SpoolStatus(NamedTuple):
    spool: folder.Spool
    url: str | None
    sidecar_runs: bool
    journals: int
    messages: int
    recipes: int  # files that wait for replay
    drops: list[tuple[str, str, int]]  # what, why and how many the sidecar dropped


def drain(
    settings: Settings,
    *,
    replay: bool = True,
    progress: Callable[[Progress], object] | None = None,
    timeout: float | None = None,
    others: bool = True,
) -> Progress:
    """Finishes the pending work in the folder. Without `others`, only this host's for these settings' destination.

    It returns when all is `done`, or with the `problem`; without a timeout, that is when the work is stuck.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    own = Destination.of(settings)
    result = Progress(done=True)
    for spool in folder.spools(settings.dir):
        if not (others or spool.path == own.spool(settings.dir).path) or not _has_work(spool):
            continue
        destination = own if spool.destination == own.key else _recorded_destination(spool)
        if destination is None:
            outcome = Progress(
                messages=len(_files(spool.outbox)),
                problem=f"what waits for {_recorded(spool).get('url')} needs the token or headers of its job: "
                "set the same variables and flush again",
            )
        else:
            left = None if deadline is None else max(deadline - time.monotonic(), 0.0)
            starter = Starter(spool, destination, settings)
            outcome = waiting.wait(starter, "replay" if replay else "deliver", timeout=left, report=progress)
        result = result._replace(note=result.note or outcome.note) if outcome.done else outcome
    return result


def catch_up(trace_folder: str, scratch_outbox: str | None = None) -> str | None:
    """Turns what jobs have journaled into outbox messages, before a command reads the folder.

    A folder that cannot be written to is converted into `scratch_outbox` instead. Returns a line if something is wrong.
    """
    problem = None
    for spool in folder.spools(trace_folder):
        if not _files(spool.journals) or not spool.is_local:
            continue
        if os.access(spool.path, os.W_OK):
            starter = Starter(spool, Destination(), Settings(dir=trace_folder))
            outcome = waiting.wait(starter, "convert", timeout=_CATCH_UP_SECONDS, until_stuck=True)
            problem = problem if outcome.done else outcome.problem or "the sidecar has not converted all journals yet"
        elif scratch_outbox is not None:
            problem = _convert_elsewhere(spool, scratch_outbox) or problem
    return problem


def status(trace_folder: str) -> list[SpoolStatus]:
    from triton_trace.sidecar.drops import read_tally

    return [
        SpoolStatus(
            spool,
            _recorded(spool).get("url"),
            locks.is_locked(lock_path(spool)),
            len(_files(spool.journals)),
            len(_files(spool.outbox)),
            len(_files(spool.recipes)),
            read_tally(spool),
        )
        for spool in folder.spools(trace_folder)
    ]


def _convert_elsewhere(spool: folder.Spool, outbox: str) -> str | None:
    from triton_trace.sidecar.converter import Converter
    from triton_trace.sidecar.drops import Drops
    from triton_trace.sidecar.outlet import Outlet
    from triton_trace_proto.outbox import Outbox

    converter = Converter(spool, Outlet(Outbox(outbox), drops=Drops()), None, removing=False)
    while not converter.convert():
        pass
    return next(iter(converter.refused.values()), None)


def _has_work(spool: folder.Spool) -> bool:
    unsent = not spool.is_local and _files(spool.outbox)
    return bool(_files(spool.journals) or _files(spool.recipes) or unsent or locks.is_locked(lock_path(spool)))


def _files(path: str) -> list[str]:
    try:
        return [name for name in os.listdir(path) if not name.startswith(".")]
    except (FileNotFoundError, NotADirectoryError):
        return []


def _recorded(spool: folder.Spool) -> dict[str, str]:
    try:
        return dict(json.loads(Path(destination_path(spool)).read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def _recorded_destination(spool: folder.Spool) -> Destination | None:
    """None when it cannot be had from the folder: credentials are never written there."""
    if spool.is_local:
        return Destination()
    recorded = _recorded(spool)
    destination = Destination(recorded.get("url"), bool(recorded.get("is_collector")), bool(recorded.get("grpc")))
    return destination if destination.key == spool.destination else None
