"""`triton-trace compare`."""

from typing import Annotated

import typer

from triton_trace_collector.cli import options, output
from triton_trace_collector.errors import TraceError

_BROKEN_RULE = 1
_CANNOT_TELL = 2


def register(app: typer.Typer) -> None:
    app.command("compare")(compare)


def compare(
    before: Annotated[str, typer.Argument(metavar="BEFORE", help="The earlier job's name, or a unique prefix.")],
    after: Annotated[str, typer.Argument(metavar="AFTER", help="The later job's.")],
    fail_on: Annotated[
        list[str] | None,
        typer.Option(
            "--fail-on",
            metavar="RULE",
            help="Exit 1 when a kernel grew in `compile-time`, `registers`, `spills`, `shared-memory` or `launch-time`"
            " (optionally past a limit: `registers=8`, `compile-time=50%`), or on new `failures`; `any` is all of"
            " those. Also `code` (it differs), `added` and `removed`. Repeat it, or use commas.",
        ),
    ] = None,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Show what changed between two jobs, kernel by kernel, across Triton versions too.

    Exit code: 0 if no rule is broken, 1 if one is, 2 if the jobs cannot be compared or a rule lacks its data.
    """
    from triton_trace_collector.cli.views.compare import render

    try:
        with options.reading(folder, endpoint, token) as traces:
            result = traces.compare(before, after, ",".join(fail_on) if fail_on else None)
    except (TraceError, OSError) as error:  # a gate must tell a regression from a collector that is down
        output.note(f"triton-trace: {error}", "red")
        raise typer.Exit(_CANNOT_TELL) from None
    if json:
        output.print_json(result)
    else:
        output.show(*render(result, options.place_flags(folder, endpoint)), page=not fail_on)
    for rule in result.unchecked:
        output.note(f"Cannot check {rule}.", "yellow")
    if result.violations or result.unchecked:
        raise typer.Exit(_BROKEN_RULE if result.violations else _CANNOT_TELL)
