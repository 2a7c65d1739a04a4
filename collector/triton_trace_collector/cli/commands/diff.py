from typing import Annotated

from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.cli.views import diff as view
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.texts import Diff


def diff(
    where: Location,
    id: options.CompileId,
    other: Annotated[str | None, argument("[OTHER]", "A second compile to compare it with.")] = None,
    pass_: Annotated[str | None, option("--pass PASS", "The pass to show: its index or its name.")] = None,
    stage: Annotated[str | None, option("--stage STAGE", "Compare two compiles after this stage.")] = None,
    exact: Annotated[bool, option("--exact", "Also show changes in numbering and locations.")] = False,
    context: Annotated[int, option("--context -U N", "Unchanged lines around each change.", min=0)] = 3,
    json: options.Json = False,
) -> None:
    """Show what a pass changed, or where the IR of two compiles first differs.

    The diff ignores renumbered values, renamed registers and source locations.
    """
    if other is None and (pass_ is None or stage):
        raise TraceError(f"give --pass or a second compile; `triton-trace show {id} --passes` lists the passes")
    if pass_ is not None and stage:
        raise TraceError("give --pass or --stage, not both")
    with where.open() as traces:
        if other is not None and pass_ is None and not stage:
            parting = traces.parting(id, other, exact=exact, context=context)
            if json:
                output.print_json(parting)
            else:
                changes = view.render(parting.diff, locations=exact) if parting.diff else ""
                summary = "\n".join([parting.summary, *(each.summary for each in parting.lasting)])
                output.print_paged(f"{output.clean(summary)}\n{changes}")
            return
        result = traces.diff(id, pass_name=pass_, other=other, stage=stage or None, exact=exact, context=context)
    if result.before.diverged or result.after.diverged:
        output.note(snapshots.DIVERGED, "yellow")
    if json:
        output.print_json(result)
    elif result.changes:
        output.print_paged(view.render(result, locations=exact))
    else:
        output.show(_describe_no_change(result, one_compile=other is None))


def _describe_no_change(result: Diff, one_compile: bool) -> str:
    identical = result.before.digest == result.after.digest
    if one_compile:
        step = f"Pass {result.after.pass_index} ({result.after.pass_name}) of {units.short_id(result.after.compile_id)}"
        return f"{step} changed {'nothing' if identical else 'only numbering and locations (see --exact)'}."
    return "They are identical." if identical else "They differ only in numbering and locations (see --exact)."
