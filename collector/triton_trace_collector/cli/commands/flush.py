"""`triton-trace flush`."""

import os
import sys
from typing import Annotated

import typer

from triton_trace_collector.cli import delivery, options, output
from triton_trace_collector.errors import TraceError

_PATIENCE_SECONDS = 30.0


def flush(
    replay: options.Replay = True,
    timeout: Annotated[
        float | None,
        typer.Option(
            "--timeout", min=0, metavar="SECONDS", help="Keep trying this long. Default: until work is stuck."
        ),
    ] = None,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Finish all pending work in the trace folder, replay included.

    Each job's records go where that job was told to send them. The exit code is 0 once all is delivered.
    """
    settings = options.job_settings(folder, endpoint, token)
    if folder and not os.path.isdir(settings.dir):
        raise TraceError(f"there is no folder {folder!r}")
    result = delivery.finish(
        settings, replay=replay, others=True, timeout=timeout, patience=_PATIENCE_SECONDS if timeout is None else None
    )
    if result.note:
        output.note(result.note, "yellow")
    if not result.done:
        raise TraceError(f"not all is delivered: {delivery.unfinished(result)}; nothing is lost, so flush again later")
    if result.dropped:
        raise TraceError(f"the rest is delivered, but {result.dropped} were dropped; `triton-trace doctor` says why")
    if sys.stderr.isatty() and not result.note:
        output.note(f"Nothing is pending in {settings.dir}.", "dim")


def register(app: typer.Typer) -> None:
    app.command("flush")(flush)
