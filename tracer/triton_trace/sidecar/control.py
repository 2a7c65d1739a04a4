"""Lets commands flush, redirect, convert and inspect the spools of a trace folder."""

import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from triton_trace.base.settings import Settings
from triton_trace.journal.reader import JournalReader
from triton_trace.spool import locks, waiting
from triton_trace.spool.destination import Destination
from triton_trace.spool.starter import SidecarStarter
from triton_trace.spool.waiting import Progress
from triton_trace_proto import disk, endpoints, folder
from triton_trace_proto.folder import visible_files

_CATCH_UP_SECONDS = 120.0
_SIDECAR_EXIT_SECONDS = 45.0  # twice what one lingers for a collector that takes nothing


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
    owner: str | None = None,
) -> Progress:
    """Convert, replay and send all that is pending in the folder. Without `others`, only in these settings' spool.

    With an `owner` (see `Origin.owner`), it waits for the replay of only that job's recipes.
    It returns when all is `done`, or with the `problem`; without a timeout, that is when the work is stuck.
    """
    deadline = None if timeout is None else time.monotonic() + timeout
    own = Destination.of(settings)

    def finish(spool: folder.Spool, *, until_stuck: bool = False) -> Progress:
        destination = own if spool.destination == own.key else _recorded_destination(spool, settings)
        if destination is None:
            return _missing_credential_problem(spool)
        left = None if deadline is None else max(deadline - time.monotonic(), 0.0)
        goal: waiting.Goal = "replay" if replay else "deliver"
        starter = SidecarStarter(spool, destination, settings)
        return waiting.wait(starter, goal, owner=owner, timeout=left, until_stuck=until_stuck, report=progress)

    def unfinished_spools() -> list[folder.Spool]:
        """The caller's own first, so that another's dead collector does not use up their time."""
        ours = (own.key, folder.this_host())
        spools = (spool for spool in folder.spools(settings.dir) if others or (spool.destination, spool.host) == ours)
        return sorted(filter(_has_work, spools), key=lambda spool: spool.destination != own.key)

    outcomes = []
    for spool in unfinished_spools() if settings.token and settings.endpoint else ():
        if spool.destination != own.key and address_of(spool) == (settings.endpoint, True):
            if not _is_refused(spool):  # or not yet. What this leaves undone gets its verdict below
                outcomes.append(finish(spool, until_stuck=True)._replace(done=True))
            if _is_refused(spool):
                _move_refused_data(spool, own, settings)
    outcomes += map(finish, unfinished_spools())
    unfinished = next((outcome for outcome in outcomes if not outcome.done), Progress(done=True))
    note = next((outcome.note for outcome in outcomes if outcome.note), None)
    return unfinished._replace(note=note, dropped=sum(outcome.dropped for outcome in outcomes))


def redirect(settings: Settings, url: str) -> bool:
    """Move the data that waits for `url` to these settings' destination. Return False if a job still writes there."""
    own = Destination.of(settings)
    for spool in folder.spools(settings.dir):
        if address_of(spool) not in ((url, True), (url, False)) or spool.destination == own.key:
            continue
        if (lock := _lock_after_sidecar_exits(spool)) is None:
            return False
        with contextlib.closing(lock):  # so that no sidecar sends one part of it to the old address
            _move_to_destination(spool, own, "outbox", "recipes", "journals")
    return True


def address_of(spool: folder.Spool) -> tuple[str, bool] | None:
    """Return the base address that a spool sends to, and whether that is a collector of ours."""
    recorded = _read_destination_file(spool)
    try:
        return endpoints.base_url(recorded.get("url") or ""), bool(recorded.get("is_collector"))
    except ValueError:  # it has none
        return None


def catch_up(trace_folder: str, scratch_outbox: str | None = None) -> str | None:
    """Turns what jobs have journaled into outbox messages, before a command reads the folder.

    A folder that cannot be written to is converted into `scratch_outbox` instead. Returns a line if something is wrong.
    """
    problem = None
    for spool in folder.spools(trace_folder):
        settings = Settings(dir=trace_folder)
        # Jobs that send their spans to another backend keep everything in the folder too.
        destination = _recorded_destination(spool, settings) if visible_files(spool.journals) else None
        if destination is None or destination.is_collector:
            continue
        if disk.has_room(spool.path):
            starter = SidecarStarter(spool, destination, settings)
            outcome = waiting.wait(starter, "convert", timeout=_CATCH_UP_SECONDS, until_stuck=True)
            problem = problem if outcome.done else outcome.problem or "the sidecar has not converted all journals yet"
        elif scratch_outbox is not None:
            problem = _convert_to_scratch_outbox(spool, scratch_outbox) or problem
        else:
            problem = f"the journals in {spool.path} cannot be converted, since no disk has room"
    return problem


def status(trace_folder: str) -> list[SpoolStatus]:
    from triton_trace.sidecar.outbox.drops import read_drop_totals

    return [
        SpoolStatus(
            spool,
            _read_destination_file(spool).get("url"),
            locks.is_locked(spool.lock_file),
            len(visible_files(spool.journals)),
            len(visible_files(spool.outbox)),
            len(visible_files(spool.recipes)),
            read_drop_totals(spool),
        )
        for spool in folder.spools(trace_folder)
    ]


def _convert_to_scratch_outbox(spool: folder.Spool, outbox: str) -> str | None:
    from triton_trace.sidecar.convert.converter import Converter
    from triton_trace.sidecar.outbox.drops import DropCounter
    from triton_trace.sidecar.outbox.writer import OutboxWriter
    from triton_trace_proto.outbox import Outbox

    converter = Converter(spool, OutboxWriter(Outbox(outbox), drops=DropCounter()), None, removing=False)
    while not converter.convert():
        pass
    return next(iter(converter.refused.values()), None)


def _has_work(spool: folder.Spool) -> bool:
    # In the order in which work moves, so that none is missed on its way.
    places = [spool.journals, spool.recipes] if spool.is_local else [spool.journals, spool.recipes, spool.outbox]
    return any(map(visible_files, places))


def _read_destination_file(spool: folder.Spool) -> dict[str, str]:
    try:
        return dict(json.loads(Path(spool.destination_file).read_text()))
    except (OSError, ValueError, TypeError):
        return {}


def _recorded_destination(spool: folder.Spool, settings: Settings) -> Destination | None:
    """Rebuild a spool's destination. Credentials are not stored, so this works only for none or the caller's."""
    if spool.is_local:
        return Destination()
    recorded = _read_destination_file(spool)
    bare = Destination(recorded.get("url"), bool(recorded.get("is_collector")), bool(recorded.get("grpc")))
    callers = Destination.of(settings._replace(endpoint=bare.url))
    candidates = (bare._replace(certificate=callers.certificate), callers)
    return next((each for each in candidates if each.key == spool.destination), None)


def _missing_credential_problem(spool: folder.Spool) -> Progress:
    url = _read_destination_file(spool).get("url")
    advice = (
        f"refused its job's token: flush with TRITON_TRACE_ENDPOINT={url} and a token that it accepts"
        if _is_refused(spool)
        else "needs the token or headers of its job: set the same variables and flush again"
    )
    return Progress(messages=len(visible_files(spool.outbox)), problem=f"data waits for {url}, which {advice}")


def _is_refused(spool: folder.Spool) -> bool:
    return os.path.exists(spool.refused_file)


def _lock_after_sidecar_exits(spool: folder.Spool) -> locks.OwnedFile | None:
    """Wait for the sidecar to exit, and take its lock. Return None if a job still runs, or on a timeout."""
    deadline = time.monotonic() + _SIDECAR_EXIT_SECONDS
    while not _has_live_job(spool):
        if (lock := locks.try_lock(spool.lock_file)) or time.monotonic() > deadline:
            return lock
        time.sleep(0.1)
    return None


def _has_live_job(spool: folder.Spool) -> bool:
    return any(JournalReader(os.path.join(spool.journals, name)).is_alive() for name in visible_files(spool.journals))


def _move_refused_data(spool: folder.Spool, destination: Destination, settings: Settings) -> None:
    """Move data whose token a collector refused to the spool of a new token for the same collector."""
    bare = Destination(destination.url, is_collector=True)
    if not visible_files(spool.journals) or waiting.wait(SidecarStarter(spool, bare, settings), "convert").done:
        _move_to_destination(spool, destination, "outbox", "recipes")


def _move_to_destination(spool: folder.Spool, destination: Destination, *parts: str) -> None:
    target = folder.Spool(os.path.join(os.path.dirname(spool.path), f"{spool.host}@{destination.key}"))
    for old, new in ((getattr(spool, part), getattr(target, part)) for part in parts):
        folder.make_private(new)
        for name in visible_files(old):
            with contextlib.suppress(FileNotFoundError):
                os.rename(os.path.join(old, name), os.path.join(new, name))
