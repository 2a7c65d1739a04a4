"""Shows the result of `bisect`."""

from collections.abc import Iterator

from rich.console import RenderableType
from rich.text import Text

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import diff as diff_view
from triton_trace_collector.model.bisection import Bisection

_MOST_DIFF_LINES = 80


def render(result: Bisection, flags: str) -> Iterator[RenderableType]:
    yield output.styled(result.summary, "bold")
    yield from output.section("Not tested, since the kernel does not compile without them", *result.kept)
    if not result.compile_id:
        yield from output.section("The first run printed", result.output.strip())
    yield ""
    if result.diff and result.diff.changes:
        lines = diff_view.render(result.diff, locations=False).splitlines()
        shown = lines if len(lines) <= _MOST_DIFF_LINES else [*lines[: _MOST_DIFF_LINES - 2], "…", lines[-1]]
        yield from (Text.from_ansi("\n".join(shown)), "")
    short_id = units.short_id(result.compile_id or "")
    diff = f"triton-trace diff {short_id} --pass {result.pass_index}{flags}" if result.diff else None
    yield output.fields([("runs", str(result.runs)), ("diff", diff), ("bundle", result.bundle)])
