"""`triton-trace run`."""

import signal
import sys
from typing import Annotated

import typer

from triton_trace.base.settings import Settings
from triton_trace_collector.actions import delivery
from triton_trace_collector.actions.run import job_parent, process
from triton_trace_collector.cli import options, output

_PATIENCE_SECONDS = 5.0
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as in a shell


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="The command and its arguments.")],
    target: options.Target = None,
    job: Annotated[
        str | None, typer.Option("--job", metavar="JOB", help="The job's name. Default: the scheduler's, or a new one.")
    ] = None,
    replay: options.Replay = True,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Trace a command, and deliver its records after it has ended or died.

    Signals go on to the command, and its exit code is returned.
    """
    settings, problems = options.lenient_settings(folder, endpoint, token)
    if problems:
        _say(f"{'; '.join(problems)}; the default is used")
    settings = settings._replace(job=job or settings.job)
    environment = process.traced_environment(settings, options.checked_target(target))
    try:
        ending = process.supervise(command, environment)
    except (OSError, ValueError) as error:
        _say(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}")
        raise typer.Exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE) from None
    # Whoever stopped the job will soon kill what is left of it, so the records must not queue behind replay.
    _deliver(settings, replay=replay and not ending.stopped)
    process.end_as(ending)
    raise typer.Exit(ending.code)


def _deliver(settings: Settings, replay: bool) -> None:
    """Nothing that happens here may replace the command's exit code."""
    for number in job_parent.FORWARDED:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number in job_parent.STOPPING else signal.SIG_IGN)
    patience = max(_PATIENCE_SECONDS, settings.exit_wait)
    later = "`triton-trace flush` finishes the rest"
    try:
        result = delivery.finish(settings, replay=replay, patience=patience, persist=patience > _PATIENCE_SECONDS)
    except KeyboardInterrupt:
        _say(f"stopped waiting; {later}")
    except Exception as error:
        _say(f"cannot deliver from {settings.dir}: {error}")
    else:
        if not result.done:
            _say(f"{delivery.unfinished(result)}; {later}")
        elif result.note:
            _say(result.note)
        elif sys.stderr.isatty():
            output.note("triton-trace: `triton-trace ls` lists the compiles, and `triton-trace ui` opens them.", "dim")


def _say(message: str) -> None:
    output.note(f"triton-trace: {message}", "yellow")


def register(app: typer.Typer) -> None:
    app.command("run", context_settings={"allow_interspersed_args": False})(run)
