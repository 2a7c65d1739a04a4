from typing import Annotated

from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.cli.views import diff as view
from triton_trace_collector.cli.views import edit as edit_view
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.texts import Diff

_IGNORED = "numbering and locations, or the marks of a Triton version (see --exact)"


def diff(
    where: Location,
    id: options.CompileId,
    other: Annotated[str | None, argument("[OTHER]", "A second compile. Default: its last good one.")] = None,
    pass_: Annotated[str | None, option("--pass PASS", "The pass to show: its index or its name.")] = None,
    stage: Annotated[
        str | None, option("--stage STAGE", "Compare the two compiles after this stage, or their sass.")
    ] = None,
    exact: Annotated[bool, option("--exact", "Also show changes in numbering and locations.")] = False,
    context: Annotated[int, option("--context -U N", "Unchanged lines around each change.", min=0)] = 3,
    json: options.Json = False,
) -> None:
    """Show what changed since a kernel's last good compile, what a pass changed, or where two compiles differ.

    A diff of IR ignores renumbered values, renamed registers and source locations.
    """
    if pass_ is not None and stage:
        raise TraceError("give --pass or --stage, not both")
    with where.open() as traces:
        if other is None and pass_ is None:
            edit = traces.last_edit(id, context)
            if not stage:
                output.print_json(edit) if json else output.show(*edit_view.render(edit, where.flags))
                return
            id, other = edit.before, edit.after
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
        return f"{step} changed {'nothing' if identical else 'only ' + _IGNORED}."
    return "They are identical." if identical else f"They differ only in {_IGNORED}."
