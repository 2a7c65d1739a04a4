import os
import sys
from typing import Annotated

from triton_trace_collector.actions import delivery
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.errors import TraceError
from triton_trace_proto import endpoints

_SILENCE_TIMEOUT_SECONDS = 30.0


def flush(
    where: Location,
    replay: options.Replay = True,
    timeout: Annotated[
        float | None, option("--timeout SECONDS", "Keep trying this long. Default: until it is done or stuck.", min=0)
    ] = None,
    redirect: Annotated[
        str | None, option("--redirect URL", "Deliver what waits for this address to --endpoint, or to the folder.")
    ] = None,
) -> None:
    """Finish all pending work in the trace folder, replay included.

    Each job's records go where that job was told to send them. The exit code is 0 once all is delivered.
    """
    settings = where.job_settings()
    if where.folder and not os.path.isdir(settings.dir):
        raise TraceError(f"there is no folder {where.folder!r}")
    if redirect is not None:
        delivery.redirect(
            settings, options.parsed("--redirect", endpoints.without_secrets(redirect), endpoints.base_url)
        )
    elif where.endpoint and settings.endpoint not in delivery.addresses(settings):
        output.note(f"No job of this folder was told to send to {settings.endpoint}, so nothing goes there.", "yellow")
    result = delivery.finish(
        settings,
        replay=replay,
        others=True,
        timeout=timeout,
        silence_timeout=_SILENCE_TIMEOUT_SECONDS if timeout is None else None,
    )
    if result.note:
        output.note(result.note, "yellow")
    if not result.done:
        advice = "flush again later" + (", or with --redirect" if delivery.addresses(settings) else "")
        raise TraceError(f"not all is delivered: {delivery.unfinished(result)}; what waits is kept, so {advice}")
    if result.dropped:
        raise TraceError(f"the rest is delivered, but {result.dropped} were dropped; `triton-trace doctor` says why")
    if sys.stderr.isatty() and not result.note:
        output.note(f"Nothing is pending in {settings.dir}.", "dim")
