"""`triton-trace diff`."""

from typing import Annotated

import typer

from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.views import diff as view
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.texts import Diff


def diff(
    id: options.CompileId,
    other: Annotated[str | None, typer.Argument(metavar="[OTHER]", help="A second compile to compare it with.")] = None,
    pass_: Annotated[
        str | None, typer.Option("--pass", metavar="PASS", help="The pass to look at: its index or its name.")
    ] = None,
    stage: Annotated[
        str | None, typer.Option("--stage", metavar="STAGE", help="Compare two compiles after this stage.")
    ] = None,
    exact: Annotated[bool, typer.Option("--exact", help="Compare bytes: numbering and locations count.")] = False,
    context: Annotated[
        int, typer.Option("--context", "-U", min=0, metavar="N", help="Unchanged lines around each change.")
    ] = 3,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Show what a pass did, or where two compiles first part.

    The diff looks past renumbered values, renamed registers and source locations.
    """
    if other is None and (pass_ is None or stage):
        raise TraceError(f"give --pass or a second compile; `triton-trace show {id} --passes` lists the passes")
    if pass_ is not None and stage:
        raise TraceError("give --pass or --stage, not both")
    with options.reading(folder, endpoint, token) as traces:
        if other is not None and pass_ is None and not stage:
            parting = traces.parting(id, other, exact=exact, context=context)
            if json:
                output.print_json(parting)
            else:
                changes = view.render(parting.diff, locations=exact) if parting.diff else ""
                output.print_paged(f"{output.clean(parting.summary)}\n{changes}")
            return
        result = traces.diff(id, pass_name=pass_, other=other, stage=stage or None, exact=exact, context=context)
    if result.before.diverged or result.after.diverged:
        output.note(snapshots.DIVERGED, "yellow")
    if json:
        output.print_json(result)
    elif result.changes:
        output.print_paged(view.render(result, locations=exact))
    else:
        output.show(_sameness(result, one_compile=other is None))


def _sameness(result: Diff, one_compile: bool) -> str:
    identical = result.before.digest == result.after.digest
    if one_compile:
        step = f"Pass {result.after.pass_index} ({result.after.pass_name}) of {units.short_id(result.after.compile_id)}"
        return f"{step} changed {'nothing' if identical else 'only numbering and locations (see --exact)'}."
    return "They are identical." if identical else "They differ only in numbering and locations (see --exact)."


def register(app: typer.Typer) -> None:
    app.command("diff")(diff)
