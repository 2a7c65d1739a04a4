import signal
from typing import Annotated

import typer

from triton_trace_collector.actions import bisect as action
from triton_trace_collector.actions.targets import checked_target
from triton_trace_collector.cli import json_output, options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.cli.views.bisect import render
from triton_trace_collector.model.bisection import Bisection, BisectRun
from triton_trace_proto import quantities

_EXIT_CODES = {"found": 0, "no_pass": 1}
_CANNOT_TELL = 2


def bisect(
    where: Location,
    command: Annotated[list[str], argument("-- COMMAND...", "The check: it exits with 0 if the result is right.")],
    target: options.Target = None,
    timeout: Annotated[str | None, option("--timeout TIME", "Count a run that takes longer as failed.")] = None,
    repeat: Annotated[int, option("--repeat N", "Confirm each side of the answer this many times.", min=0)] = 2,
    bundle_folder: Annotated[str, option("--output -o DIR", "The folder for the bundle.")] = ".",
    json: options.Json = False,
) -> None:
    """Find the pass that makes a check fail, by running it with optional passes left out.

    Exits with 0 if it found a pass, 1 if none is to blame, and 2 if it cannot tell.
    """
    json_output.check_fields(Bisection)
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the command, which has its own session, is stopped too
        if signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with output.exiting_on_error(_CANNOT_TELL):
        result = action.bisect(
            command,
            where.settings(),
            target=checked_target(target),
            timeout=options.parsed("--timeout", timeout, quantities.seconds) if timeout else None,
            repeat=repeat,
            output=bundle_folder,
            on_run=_print_run,
        )
    if json:
        output.print_json(result)
    else:
        output.show("", *render(result, where.flags), page=False)
    raise typer.Exit(_EXIT_CODES.get(result.outcome, _CANNOT_TELL))


def _print_run(run: BisectRun) -> None:
    result = "timed out" if run.exit_code is None and run.result == "failed" else run.result.replace("_", " ")
    output.note(f"{result:12}  left out: {run.left_out}", "dim")
