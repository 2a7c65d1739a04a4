"""Shows the results of queries in IPython and Jupyter as the command line does, in place of their long reprs."""

import functools
import io
from collections.abc import Callable
from typing import Any

import msgspec
from rich.console import Console
from rich.segment import Segments

from triton_trace_collector.client.traces import Traces
from triton_trace_collector.notebook import views

_WIDTH = 120
_MOST_LINES = 200
_PAGE = '<pre style="font-family:monospace;line-height:1.25;white-space:pre;overflow-x:auto">{code}</pre>'


class NotebookTraces(Traces):
    """Returns results that can be displayed: diffs with their lines, and IR that is marked as code."""

    diff = functools.partialmethod(Traces.diff, context=3)
    parting = functools.partialmethod(Traces.parting, context=3)

    @functools.wraps(Traces.ir)
    def ir(self, *args: Any, **kwargs: Any) -> bytes:
        return views.IrBytes(super().ir(*args, **kwargs))


@functools.cache
def register(shell: Any) -> None:
    """Make an IPython shell display our results, and lists of them. Other values look as they did."""
    plain, html = (shell.display_formatter.formatters[kind] for kind in ("text/plain", "text/html"))
    for kind in (msgspec.Struct, list, views.IrBytes):
        plain.for_type(kind, functools.partial(_print_plain, plain.for_type(kind)))
        html.for_type(kind, _as_html)


def _print_plain(earlier: Callable[..., None] | None, value: object, printer: Any, is_cycle: bool) -> None:
    if _is_ours(value):
        printer.text("\n".join(line.rstrip() for line in _draw(value).export_text().splitlines()))
    elif earlier:
        earlier(value, printer, is_cycle)
    else:
        printer.text(repr(value))


def _as_html(value: object) -> str | None:
    if _is_ours(value):
        return _draw(value).export_html(inline_styles=True, code_format=_PAGE)
    # IPython calls a registered function in place of this method.
    method = getattr(value, "_repr_html_", None)
    return method() if method else None


def _is_ours(value: object) -> bool:
    kinds = set(map(type, value)) if type(value) is list else {type(value)}
    if len(kinds) != 1 or not (kind := kinds.pop()).__module__.startswith("triton_trace"):
        return False
    return issubclass(kind, msgspec.Struct) or isinstance(value, views.IrBytes)


def _draw(value: object) -> Console:
    """Return a console that has recorded the value's view."""
    console = Console(
        file=io.StringIO(), record=True, width=_WIDTH, markup=False, emoji=False, highlight=False, force_jupyter=False
    )
    lines = [line for part in views.render(value) for line in console.render_lines(part, pad=False, new_lines=True)]
    console.print(Segments(segment for line in lines[:_MOST_LINES] for segment in line))
    if len(lines) > _MOST_LINES:
        console.print(f"… and {len(lines) - _MOST_LINES:,} more lines", style="dim")
    return console
