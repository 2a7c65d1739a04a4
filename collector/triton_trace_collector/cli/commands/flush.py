"""`triton-trace flush`."""

import os
import sys
from typing import Annotated

import typer

from triton_trace.base.settings import Settings
from triton_trace.sidecar import control
from triton_trace.spool.destination import Destination
from triton_trace_collector.actions import delivery
from triton_trace_collector.cli import options, output, store_options
from triton_trace_collector.errors import TraceError
from triton_trace_proto import endpoints
from triton_trace_proto.folder import spools

_PATIENCE_SECONDS = 30.0


def flush(
    replay: options.Replay = True,
    timeout: Annotated[
        float | None,
        typer.Option(
            "--timeout", min=0, metavar="SECONDS", help="Keep trying this long. Default: until work is stuck."
        ),
    ] = None,
    redirect: Annotated[
        str | None,
        typer.Option(
            "--redirect", metavar="URL", help="Deliver what waits for this address to --endpoint, or to the folder."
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
    if redirect is not None:
        _redirect(settings, redirect)
    elif endpoint and settings.endpoint not in _addresses(settings):
        output.note(f"No job of this folder was told to send to {settings.endpoint}, so nothing goes there.", "yellow")
    result = delivery.finish(
        settings, replay=replay, others=True, timeout=timeout, patience=_PATIENCE_SECONDS if timeout is None else None
    )
    if result.note:
        output.note(result.note, "yellow")
    if not result.done:
        cure = "flush again later" + (", or with --redirect" if _addresses(settings) else "")
        raise TraceError(f"not all is delivered: {delivery.unfinished(result)}; what waits is kept, so {cure}")
    if result.dropped:
        raise TraceError(f"the rest is delivered, but {result.dropped} were dropped; `triton-trace doctor` says why")
    if sys.stderr.isatty() and not result.note:
        output.note(f"Nothing is pending in {settings.dir}.", "dim")


def _addresses(settings: Settings) -> dict[str, bool]:
    """Where the folder's jobs were told to send, and whether that is a collector of ours."""
    return dict(filter(None, map(control.address_of, spools(settings.dir))))


def _redirect(settings: Settings, old: str) -> None:
    url = store_options.parsed("--redirect", endpoints.without_secrets(old), endpoints.base_url)
    if url not in (known := _addresses(settings)):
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


def register(app: typer.Typer) -> None:
    app.command("flush")(flush)
