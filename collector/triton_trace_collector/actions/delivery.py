"""Waits until the sidecar has delivered a folder's records, or redirects them to another address."""

import math
import os
import time

from triton_trace.base.settings import Settings
from triton_trace.recording import identity
from triton_trace.sidecar import control
from triton_trace.spool.destination import Destination
from triton_trace.spool.waiting import Progress
from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.base import units
from triton_trace_collector.errors import TraceError
from triton_trace_proto.folder import spools


class _StopWaiting(Exception):
    """Raised by the progress callback to end the wait."""


def finish(
    settings: Settings,
    *,
    replay: bool = True,
    others: bool = False,
    timeout: float | None = None,
    silence_timeout: float | None = None,
    keep_retrying: bool = False,
) -> Progress:
    """Finishes the folder's pending work, or gives up if the destination is silent for `silence_timeout` seconds.

    It also gives up when sending has failed repeatedly, unless `keep_retrying` is set.
    Without `others`, it waits for the replay of only the jobs that this process has started.
    """
    owner = None if others else identity.share_job(os.environ)
    timeout = math.inf if keep_retrying else timeout
    latest, most, last_answer = Progress(), 0, time.monotonic()
    with progress_bar("Replaying passes" if replay else "Delivering") as update:

        def watch(progress: Progress) -> None:
            nonlocal latest, most, last_answer
            if progress != latest:
                left = progress.recipes if replay else progress.messages
                latest, most = progress, max(most, left)
                update(most - left, most)
            if progress.answering or not progress.messages:
                last_answer = time.monotonic()
                if keep_retrying and progress.stuck:
                    raise _StopWaiting
            elif silence_timeout is not None and time.monotonic() - last_answer > silence_timeout:
                raise _StopWaiting

        try:
            return control.drain(settings, replay=replay, progress=watch, timeout=timeout, others=others, owner=owner)
        except _StopWaiting:
            return latest._replace(problem=latest.problem or f"nothing answered for {silence_timeout:.0f} s")


def unfinished(result: Progress) -> str:
    """Describe why work is left, and how much."""
    left = [
        units.counted(count, noun)
        for count, noun in ((result.messages, "message"), (result.recipes, "replay file"))
        if count
    ]
    kept = f" (waiting: {', '.join(left)})" if left else ""
    return f"{(result.problem or 'the time ran out').rstrip('.')}{kept}"


def addresses(settings: Settings) -> dict[str, bool]:
    """Map each address that the folder's jobs send to, to whether it is a collector of ours."""
    return dict(filter(None, map(control.address_of, spools(settings.dir))))


def redirect(settings: Settings, url: str) -> None:
    """Move the records that wait for `url` to the destination of `settings`."""
    if url not in (known := addresses(settings)):
        raise TraceError(f"no job of this folder sent to {url}" + f", only to {', '.join(sorted(known))}" * bool(known))
    target = Destination.of(settings)
    if known[url] and target.url and not target.is_collector:
        raise TraceError(
            "OTEL_EXPORTER_OTLP_ENDPOINT is set, and its backend takes no IR: unset it, or give --endpoint"
        )
    if not known[url] and target.is_collector:
        raise TraceError(
            f"only spans wait for {url}, and their IR is in this folder: `triton-trace serve` serves both. "
            "Redirect without an endpoint, or with another OTEL_EXPORTER_OTLP_ENDPOINT"
        )
    if not control.redirect(settings, url):
        raise TraceError(f"a job or its sidecar still sends to {url}: flush again when it has ended")
