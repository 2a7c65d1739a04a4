import signal
import sys
from typing import Annotated

import typer

from triton_trace.base.settings import Settings
from triton_trace_collector.actions import delivery
from triton_trace_collector.actions.run import job_parent, process
from triton_trace_collector.actions.targets import checked_target
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option

_SILENCE_TIMEOUT_SECONDS = 5.0
_NOT_FOUND, _NOT_EXECUTABLE = 127, 126  # as in a shell


def run(
    where: Location,
    command: Annotated[list[str], argument("-- COMMAND...", "The command and its arguments.")],
    target: options.Target = None,
    job: Annotated[
        str | None,
        option("--job JOB", "The job's name. Default: TRITON_TRACE_JOB, else the scheduler's, else a new one."),
    ] = None,
    replay: options.Replay = True,
) -> None:
    """Trace a command, and deliver its records after it has ended or died.

    Signals are forwarded to the command, and its exit code is returned.
    """
    settings, problems = where.lenient_settings()
    if problems:
        _warn(f"{'; '.join(problems)}; the default is used")
    settings = settings._replace(job=job or settings.job)
    environment = process.traced_environment(settings, checked_target(target))
    try:
        outcome = process.supervise(command, environment)
    except (OSError, ValueError) as error:
        _warn(f"cannot run {command[0]!r}: {getattr(error, 'strerror', error)}")
        raise typer.Exit(_NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_EXECUTABLE) from None
    # Whoever stopped the job will soon kill what is left of it, so the records must not queue behind replay.
    _deliver(settings, replay=replay and not outcome.stopped)
    if outcome.interrupted:  # After Ctrl-C, a shell stops its script only if the command dies of SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)  # This does nothing to the first process of a container.
    raise typer.Exit(outcome.code)


def _deliver(settings: Settings, replay: bool) -> None:
    """Wait for the job's records to be delivered. A failure only warns, so the command's exit code stays."""
    for number in job_parent.FORWARDED:
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler if number in job_parent.STOPPING else signal.SIG_IGN)
    timeout = max(_SILENCE_TIMEOUT_SECONDS, settings.exit_wait)
    later = "`triton-trace flush` finishes the rest"
    try:
        result = delivery.finish(
            settings, replay=replay, silence_timeout=timeout, keep_retrying=timeout > _SILENCE_TIMEOUT_SECONDS
        )
    except KeyboardInterrupt:
        _warn(f"stopped waiting; {later}")
    except Exception as error:
        _warn(f"cannot deliver from {settings.dir}: {error}")
    else:
        if not result.done:
            _warn(f"{delivery.unfinished(result)}; {later}")
        elif result.note:
            _warn(result.note)
        elif sys.stderr.isatty():
            output.note("triton-trace: `triton-trace ls` lists the compiles, and `triton-trace ui` opens them.", "dim")


def _warn(message: str) -> None:
    output.note(f"triton-trace: {message}", "yellow")
