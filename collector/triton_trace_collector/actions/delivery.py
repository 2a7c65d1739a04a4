"""Waits for the sidecar, with a progress bar."""

import math
import os
import time

from triton_trace.base.settings import Settings
from triton_trace.recording import identity
from triton_trace.sidecar import control
from triton_trace.spool.waiting import Progress
from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.base import units


class _GivingUp(Exception):
    """Leaves the wait from its progress callback."""


def finish(
    settings: Settings,
    *,
    replay: bool = True,
    others: bool = False,
    timeout: float | None = None,
    patience: float | None = None,
    persist: bool = False,
) -> Progress:
    """Finishes the folder's pending work, or gives up after `patience` seconds in which the destination takes none.

    It also gives up when sending has failed repeatedly, unless it is to `persist` for all of its patience.
    Without `others`, it waits for the replay of only the jobs that this process has started.
    """
    owner = None if others else identity.share_job(os.environ)
    latest, most, heard = Progress(), 0, time.monotonic()
    with progress_bar("Replaying passes" if replay else "Delivering") as update:

        def watch(progress: Progress) -> None:
            nonlocal latest, most, heard
            if progress != latest:
                left = progress.recipes if replay else progress.messages
                latest, most = progress, max(most, left)
                update(most - left, most)
            if progress.answering or not progress.messages:
                heard = time.monotonic()
                if persist and progress.stuck:
                    raise _GivingUp
            elif patience is not None and time.monotonic() - heard > patience:
                raise _GivingUp

        try:
            return control.drain(
                settings,
                replay=replay,
                progress=watch,
                timeout=math.inf if persist else timeout,
                others=others,
                owner=owner,
            )
        except _GivingUp:
            return latest._replace(problem=latest.problem or f"nothing answered for {patience:.0f} s")


def unfinished(result: Progress) -> str:
    """Why work is left, and how much."""
    left = [
        units.counted(count, noun)
        for count, noun in ((result.messages, "message"), (result.recipes, "replay file"))
        if count
    ]
    kept = f" (waiting: {', '.join(left)})" if left else ""
    return f"{(result.problem or 'the time ran out').rstrip('.')}{kept}"
