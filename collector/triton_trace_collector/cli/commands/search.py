"""`triton-trace search`."""

from typing import Annotated

import typer

from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.views import search as view
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.texts import Introduction, Search


def search(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="Plain text, not a pattern.")],
    job: Annotated[str | None, typer.Option("--job", metavar="JOB", help="The job. Default: the newest.")] = None,
    kernel: Annotated[str | None, typer.Option("--kernel", metavar="GLOB", help="Only these kernels.")] = None,
    stage: Annotated[str | None, typer.Option("--stage", metavar="STAGE", help="Only this stage.")] = None,
    id: Annotated[
        str | None, typer.Option("--in", metavar="ID", help="Follow the text through one compile, pass by pass.")
    ] = None,
    passes: Annotated[bool, typer.Option("--passes/--no-passes", help="Search each pass's IR too.")] = True,
    ignore_case: Annotated[bool, typer.Option("--ignore-case", "-i", help="Ignore the case of ASCII letters.")] = False,
    limit: Annotated[
        int, typer.Option("--limit", "-n", min=1, metavar="N", help="Stop after N distinct compiles with a match.")
    ] = 100,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Find a text in a job's IR, and the pass that introduced it."""
    if id and (job or kernel or stage):
        raise TraceError("--in names one compile, so leave out --job, --kernel and --stage")
    found: Introduction | Search
    with options.reading(folder, endpoint, token) as traces, progress_bar("Searching"):
        if id:
            found = traces.introduced(id, text, ignore_case=ignore_case)
        else:
            found = traces.search(text, job, kernel, stage, passes, ignore_case, limit)
    if json:
        output.print_json(found)
    elif isinstance(found, Introduction):
        output.show(*view.introduction(found, text))
        if found.first is None:
            output.note(f"The IR of {found.kernel} ({units.short_id(found.id)}) never holds that text.")
        if not found.passes_known:
            output.note("Only its stages were searched: it has no verified passes.", "yellow")
    else:
        output.show(*view.matches(found, text))
        _say_what_was_searched(found)


def _say_what_was_searched(found: Search) -> None:
    where = f"{units.counted(found.texts, 'text')} of job {found.job}"
    output.note(f"Searched {where}." if found.matches else f"Not found in {where}; --job names another job.", "dim")
    if found.missing:
        output.note(f"{units.counted(found.missing, 'text')} not searched: dropped, or not yet delivered.", "yellow")
    if not found.complete:
        output.note(
            "Stopped early, at --limit or after 2 GiB of IR; narrow the search with --kernel or --no-passes.", "yellow"
        )


def register(app: typer.Typer) -> None:
    app.command("search")(search)
