"""Shows the results of queries in IPython and Jupyter as the command line does, in place of their long reprs."""

import io
from typing import Any

import msgspec
from rich.console import Console
from rich.segment import Segments

from triton_trace_collector.model.texts import Code
from triton_trace_collector.notebook import views

_WIDTH = 120
_MOST_LINES = 200
_PAGE = '<pre style="font-family:monospace;line-height:1.25;white-space:pre;overflow-x:auto">{code}</pre>'


def register(shell: Any) -> None:
    """Make an IPython shell display our results, and lists of them."""
    for kind in (msgspec.Struct, list, Code):
        shell.display_formatter.mimebundle_formatter.for_type(kind, _representations)


def _representations(value: object) -> Any:
    first = value[0] if type(value) is list and value else value
    if not type(first).__module__.startswith(("triton_trace_collector.", "triton_trace_proto.")):
        # IPython takes a registered function in place of the method that it would have called.
        method = getattr(value, "_repr_mimebundle_", None)
        return method(include=None, exclude=None) if method else None
    if type(value) is list and any(type(each) is not type(first) for each in value):
        return None
    console = Console(
        file=io.StringIO(), record=True, width=_WIDTH, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    lines = [line for part in views.render(value) for line in console.render_lines(part, pad=False, new_lines=True)]
    console.print(Segments(segment for line in lines[:_MOST_LINES] for segment in line))
    if len(lines) > _MOST_LINES:
        console.print(f"… and {len(lines) - _MOST_LINES:,} more lines", style="dim")
    return {
        "text/plain": "\n".join(line.rstrip() for line in console.export_text(clear=False).splitlines()),
        "text/html": console.export_html(inline_styles=True, code_format=_PAGE),
    }
