import signal
from pathlib import Path
from typing import Annotated

import typer

from triton_trace_collector.cli import json_output, options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_proto import quantities

_NOT_ALL_COMPILED = 1
_REFUSED = 2


def recompile(
    where: Location,
    original: Annotated[str, argument("JOB_OR_ID", "A job, or one compile's id or kernel name.")],
    job: Annotated[str, option("--job NEW", "The name of the new job.")],
    target: options.Target = None,
    python: Annotated[
        str | None, option("--python PATH", "Compile with the Triton of this Python, which needs no other package.")
    ] = None,
    values: Annotated[
        list[str] | None, option("--set NAME=VALUE", "Change an option or a constexpr, such as num_warps=8. Repeat it.")
    ] = None,
    ir: Annotated[
        Path | None, option("--ir FILE", "Use this edited IR, such as k.ttgir, in place of its stage.")
    ] = None,
    skip_pass: Annotated[
        list[str] | None, option("--skip-pass P", "Leave out the pass of this name. Repeat it.")
    ] = None,
    workers: Annotated[int | None, option("--workers N", "Compile N at once. Default: one for each CPU.")] = None,
    timeout: Annotated[str, option("--timeout TIME", "Stop a compile that takes longer.")] = "10m",
    replay: options.Replay = True,
    trust: Annotated[bool, option("--trust", "Also run records that you did not write on this host.")] = False,
    json: options.Json = False,
) -> None:
    """Compile recorded kernels again, with no GPU: for another GPU or Triton, or with other options.

    The result is a new job, for `report`, `explain` and `compare`. The exit code is 0 if every kernel compiled, 1 if
    one did not or could not be rebuilt, and 2 if the command was refused.
    """
    from triton_trace_collector.actions import recompile as action
    from triton_trace_collector.actions.recompile.changes import parse_changes
    from triton_trace_collector.cli.views.recompile import render
    from triton_trace_collector.model.recompile import Recompilation

    json_output.check_fields(Recompilation)
    handler = signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that workers and caches are removed
    try:
        with output.exiting_on_error(_REFUSED):
            changes = parse_changes(
                target=target, python=python, values=values or [], ir=ir, skipped_passes=skip_pass or []
            )
            seconds = options.parsed("--timeout", timeout, quantities.seconds)
            result = action.recompile(
                original, job, where.settings(), changes, workers=workers, timeout=seconds, replay=replay, trust=trust
            )
    finally:
        signal.signal(signal.SIGTERM, handler)
    if json:
        output.print_json(result)
    else:
        output.show(*render(result, where.flags), page=False)
    if not result.ok:
        raise typer.Exit(_NOT_ALL_COMPILED)
