from typing import Annotated

import typer

from triton_trace_collector.cli import formats, options, output
from triton_trace_collector.cli.options import Location, argument, option

_BROKEN_RULE = 1
_CANNOT_COMPARE = 2


def compare(
    where: Location,
    before: Annotated[str, argument("BEFORE", "The earlier job's name or prefix, a trace folder, or a baseline file.")],
    after: Annotated[str, argument("AFTER", "The later one, in any of those forms.")],
    fail_on: Annotated[
        list[str] | None,
        option(
            "--fail-on RULE",
            "Exit 1 when a kernel grew in `compile-time`, `registers`, `spills`, `shared-memory` or `launch-time`"
            " (optionally past a limit: `registers=8`, `compile-time=50%`), or on new `failures`; `any` is all of"
            " those. Also `code-quality` (narrower loads or stores, lost pipelining or tensor cores),"
            " `code` (it differs), `added` and `removed`. Repeat it, or use commas.",
        ),
    ] = None,
    limit: Annotated[int | None, option("--limit -n N", "List N variants. Rules check all.", min=1)] = None,
    page: options.Page = 1,
    format: formats.Option = formats.Format.TEXT,
    json: options.Json = False,
) -> None:
    """Show what changed between two jobs, kernel by kernel, across Triton versions too.

    Exit code: 0 if no rule is broken, 1 if one is, 2 if the jobs cannot be compared or a rule lacks its data.
    """
    from triton_trace_collector.cli.markdown import compare as markdown
    from triton_trace_collector.cli.views.compare import render

    as_markdown = formats.wants_markdown(format, json)
    if page > 1 and not limit:
        raise typer.BadParameter("it needs --limit", param_hint="--page")
    if limit and as_markdown:
        raise typer.BadParameter("Markdown sums up all variants, and shortens itself", param_hint="--limit")
    with output.exiting_on_error(_CANNOT_COMPARE), where.open() as traces:
        rules = ",".join(fail_on) if fail_on else None
        result = traces.compare(before, after, rules, limit=limit, offset=(limit or 0) * (page - 1))
    if json:
        output.print_json(result)
    elif as_markdown:
        output.print_bytes(markdown.render(result).encode())
    else:
        output.show(*render(result, where.flags), page=not fail_on)
    for rule in result.unchecked:
        output.note(f"Cannot check {rule}.", "yellow")
    if result.violations or result.unchecked:
        raise typer.Exit(_BROKEN_RULE if result.violations else _CANNOT_COMPARE)
