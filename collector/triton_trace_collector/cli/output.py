"""Prints text and tables. Text from a trace is never read as markup, and its control characters are replaced."""

from __future__ import annotations

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import typer

from triton_trace_collector.base.plain_text import clean as clean
from triton_trace_collector.cli import json_output
from triton_trace_collector.errors import TraceError

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table
    from rich.text import Text

# In a pipe nothing is wrapped or cut, so that grep finds whole lines.
_PIPE_WIDTH = 1_000_000


def width() -> int:
    """Return the terminal's width, or a very large number if stdout is not a terminal."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else _PIPE_WIDTH


def coloured() -> bool:
    """Return whether stdout should be coloured, respecting NO_COLOR and FORCE_COLOR."""
    console = _console(sys.stdout)
    return bool(console.color_system) and not console.no_color


def print_bytes(content: bytes) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(content)
    sys.stdout.buffer.flush()


def print_json(value: Any) -> None:
    print_bytes(json_output.result(value))


def show(*parts: RenderableType | None, page: bool = True) -> None:
    """Prints each part on stdout, skipping None; through a pager if a terminal is too short for them."""
    console = _console(sys.stdout)
    text = _render(console, [part for part in parts if part is not None])
    if page:
        print_paged(text)
    else:
        print_bytes(text.encode(console.encoding, "replace"))


def print_paged(text: str) -> None:
    """Print text unchanged, through a pager if it is long. The caller must `clean` text from a trace."""
    content = text.encode(sys.stdout.encoding, "replace")
    pager = os.environ.get("PAGER", "less" if shutil.which("less") else "")
    interactive = sys.stdout.isatty() and sys.stdin is not None and sys.stdin.isatty()
    if not (pager and interactive and text.count("\n") >= shutil.get_terminal_size().lines):
        print_bytes(content)
        return
    process = subprocess.Popen(pager, shell=True, stdin=subprocess.PIPE, env={"LESS": "FRX", **os.environ})
    with contextlib.suppress(KeyboardInterrupt):
        process.communicate(content)
    while process.returncode is None:
        with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C is the pager's, which still holds the terminal
            process.wait()


def write_file(path: Path, content: bytes) -> None:
    try:
        path.write_bytes(content)
    except OSError as error:
        raise TraceError(f"cannot write {path}: {error.strerror}") from None


def note(message: str, style: str = "") -> None:
    """Print a hint or a warning on stderr."""
    console = _console(sys.stderr)
    try:
        sys.stderr.write(_render(console, [styled(message, style)], width=_PIPE_WIDTH))
        sys.stderr.flush()
    except OSError:  # no one reads it any more, which is no reason for another exit code
        discard(sys.stderr)


def print_error(error: TraceError | OSError) -> None:
    """Print a command's failure as one line on stderr and, under --json, as JSON on stdout too."""
    if isinstance(error, OSError):
        error = TraceError(f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error))
    message = " ".join(str(error).splitlines())
    note(f"triton-trace: {message}", "red")
    if encoded := json_output.error(error.kind, message):
        print_bytes(encoded)


@contextlib.contextmanager
def exiting_on_error(code: int) -> Iterator[None]:
    """Print a failure inside the block and exit with `code`, for a command whose exit code 1 is an answer."""
    try:
        yield
    except (TraceError, OSError) as error:
        print_error(error)
        raise typer.Exit(code) from None


def discard(stream: TextIO) -> None:
    """Redirect a broken stream to /dev/null, so that Python's last flush at exit does not fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def styled(text: str, style: str = "") -> Text:
    from rich.text import Text

    return Text(clean(text), style=style)


def heading(title: str) -> Text:
    return styled(f"\n{title}", "bold")


def indented(part: RenderableType, by: int = 2) -> RenderableType:
    from rich.padding import Padding

    return Padding(part, (0, 0, 0, by), expand=False)


def section(title: str, *parts: RenderableType | None) -> list[RenderableType]:
    """Return a heading and the parts indented below it, or nothing if every part is None or empty."""
    return [heading(title), *map(indented, shown)] if (shown := [part for part in parts if part]) else []


def shortened(text: str, room: int) -> str:
    return text if len(text) <= room else text[: room - 1] + "…"


def table(columns: Sequence[str], rows: Iterable[Sequence[RenderableType | int | None]]) -> Table:
    """Build a table. A column named `>name` is aligned right, and only one named `*name` wraps its text."""
    from rich.table import Table

    result = Table(box=None, pad_edge=False, header_style="dim", show_header=any(name.strip(">*") for name in columns))
    for name in columns:
        wraps = name.startswith("*")
        justify: Any = "right" if name.startswith(">") else "left"
        result.add_column(
            name.lstrip(">*"), justify=justify, no_wrap=not wraps, overflow="fold" if wraps else "ellipsis"
        )
    for row in rows:
        result.add_row(*(_cell(cell) for cell in row))
    return result


def fields(pairs: Iterable[tuple[str, RenderableType | int | None]]) -> Table:
    """Build a table of names and values, without those whose value is None or empty."""
    return table(["", "*"], [(styled(name, "dim"), value) for name, value in pairs if value not in (None, "")])


def _cell(value: RenderableType | int | None) -> RenderableType:
    if value is None:
        return styled("-", "dim")
    if isinstance(value, int):
        return f"{value:,}"
    return clean(value) if isinstance(value, str) else value


def _console(stream: TextIO) -> Console:
    from rich.console import Console

    width = None if stream.isatty() else _PIPE_WIDTH
    return Console(file=stream, markup=False, emoji=False, highlight=False, width=width)


def _render(console: Console, parts: Sequence[RenderableType], width: int | None = None) -> str:
    """Render rich objects to a string, without control characters from traces and without trailing spaces."""
    from rich.color import ColorSystem
    from rich.segment import Segment

    colours = ColorSystem.EIGHT_BIT if console.color_system and not console.no_color else None
    options = console.options.update_width(width) if width else console.options
    lines = []
    for part in parts:
        for line in Segment.split_lines(console.render(part, options) if part else [Segment("\n")]):
            while line and not line[-1].text.strip():
                line.pop()
            texts = [clean(segment.text) for segment in line]
            texts[-1:] = [text.rstrip() for text in texts[-1:]]
            spans = zip(line, texts, strict=True)
            lines.append("".join(s.style.render(text, color_system=colours) if s.style else text for s, text in spans))
    return "".join(f"{line}\n" for line in lines)
