from typing import Annotated

from triton_trace_collector.actions.progress import progress_bar
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.cli.views import search as view
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.texts import Introduction, Search


def search(
    where: Location,
    text: Annotated[str, argument("TEXT", "Plain text, not a pattern.")],
    job: Annotated[str | None, option("--job JOB", "Search this job. Default: the newest.")] = None,
    kernel: Annotated[str | None, option("--kernel GLOB", "Only these kernels.")] = None,
    stage: Annotated[str | None, option("--stage STAGE", "Only this stage.")] = None,
    id: Annotated[str | None, option("--in ID", "Search one compile, pass by pass.")] = None,
    passes: Annotated[bool, option("--passes/--no-passes", "Search each pass's IR too.")] = True,
    ignore_case: Annotated[bool, option("--ignore-case -i", "Ignore the case of ASCII letters.")] = False,
    limit: Annotated[int, option("--limit -n N", "Stop after N distinct matching compiles.", min=1)] = 100,
    page: options.Page = 1,
    json: options.Json = False,
) -> None:
    """Find a text in a job's IR and machine code, and the pass that introduced it."""
    if id and (job or kernel or stage):
        raise TraceError("--in names one compile, so leave out --job, --kernel and --stage")
    found: Introduction | Search
    with where.open() as traces, progress_bar("Searching"):
        if id:
            found = traces.introduced(id, text, ignore_case=ignore_case)
        else:
            found = traces.search(text, job, kernel, stage, passes, ignore_case, limit, limit * (page - 1))
    if json:
        output.print_json(found)
    elif isinstance(found, Introduction):
        output.show(*view.introduction(found, text))
        if found.first is None:
            output.note(f"Not found in the texts of {found.kernel} ({units.short_id(found.id)}) that were searched.")
    else:
        output.show(*view.matches(found, text))
        _note_what_was_searched(found, page)
    for gap in [] if json else found.not_searched:
        what = {"sass": "SASS", "passes": "passes"}[gap.what]
        output.note(
            f"Not searched: the {what} of {units.counted(gap.compiles, 'compile')}. Cause: {gap.why}.", "yellow"
        )


def _note_what_was_searched(found: Search, page: int) -> None:
    where = f"{units.counted(found.texts, 'text')} of job {found.job}"
    nothing = f"No more matches in {where}." if page > 1 else f"Not found in {where}; --job names another job."
    output.note(f"Searched {where}." if found.matches else nothing, "dim")
    if found.missing:
        output.note(f"{units.counted(found.missing, 'text')} not searched: dropped, or not yet delivered.", "yellow")
    if not found.complete:
        output.note(
            "Stopped early, at --limit or after 2 GiB of IR; narrow the search with --kernel or --no-passes, "
            f"or add --page {page + 1}.",
            "yellow",
        )
