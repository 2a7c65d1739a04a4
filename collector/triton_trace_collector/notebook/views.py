"""Chooses how each type of result looks in a notebook."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import msgspec
from pygments import token
from pygments.lexer import RegexLexer
from rich.console import RenderableType
from rich.syntax import Syntax
from rich.text import Text

from triton_trace_collector.base import units
from triton_trace_collector.cli import output
from triton_trace_collector.cli.views import (
    bisect,
    compare,
    compiles,
    diff,
    edit,
    explain,
    interpreted,
    lines,
    recompile,
    report,
    shared_memory,
    show,
    warm,
    why,
)
from triton_trace_collector.model.bisection import Bisection
from triton_trace_collector.model.compare import Comparison, Edit
from triton_trace_collector.model.compiles import Compile, CompileDetail
from triton_trace_collector.model.explanation import Explanation
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.interpreted import Interpreted
from triton_trace_collector.model.lines import LineMap
from triton_trace_collector.model.recompile import Recompilation
from triton_trace_collector.model.report import Report
from triton_trace_collector.model.shared_memory import SharedMemory
from triton_trace_collector.model.texts import Diff
from triton_trace_collector.model.warm import WarmResult
from triton_trace_collector.model.why import Why

_MOST_ROWS = 20
_MOST_COLUMNS = 8
_MOST_CODE_LINES = 150
_MOST_CHARACTERS = 300


class IrBytes(bytes):
    """IR or machine code. It is plain bytes, which a notebook highlights."""


class _IrLexer(RegexLexer):  # type: ignore[misc]
    """Highlights MLIR, LLVM IR, PTX, SASS and AMDGCN alike. Pygments has no lexer for MLIR."""

    tokens: ClassVar = {
        "root": [
            (r"//.*|^\s*;.*|/\*.*?\*/", token.Comment),
            (r'"[^"\n]*"', token.String),
            (r"[%@][\w.$]+", token.Name.Variable),
            (r"[#!][\w.]+", token.Keyword.Type),
            (r"[a-zA-Z_]\w*(\.[\w:]+)+", token.Keyword),
            (r"-?\d[\w.]*", token.Number),
            (r"\w+|[\s\S]", token.Text),
        ]
    }


def render(value: Any) -> Iterable[RenderableType]:
    """Return the view of a result: the command's if it has one, and otherwise a table."""
    match value:
        case IrBytes():
            return _code(value)
        case CompileDetail():
            return show.render(value, show.Related(), every_pass=False, full=False)
        case Report():
            return report.render(value, value.findings, "")
        case Explanation():
            return explain.render(value, "", everything=False)
        case Edit():
            return edit.render(value, "")
        case Finding():
            return report.describe_finding(value)
        case Why():
            return why.render(value)
        case Comparison():
            return compare.render(value, "")
        case Diff():
            return [Text.from_ansi(diff.render(value, locations=False))]
        case SharedMemory():
            return shared_memory.render(value)
        case LineMap():
            return lines.render(value, everything=False)
        case Interpreted():
            return interpreted.render(value)
        case Recompilation():
            return recompile.render(value, "")
        case WarmResult():
            return warm.render(value)
        case Bisection():
            return bisect.render(value, "")
        case list():
            return _list(value)
    return _fields(value)


def _code(content: bytes) -> Iterable[RenderableType]:
    if b"\0" in content:
        return [f"{units.size(len(content))} of binary"]
    all_lines = content.decode(errors="replace").splitlines()
    shown = "\n".join(output.shortened(output.clean(line), _MOST_CHARACTERS) for line in all_lines[:_MOST_CODE_LINES])
    rest = len(all_lines) - _MOST_CODE_LINES
    return [
        Syntax(shown, _IrLexer(), theme="ansi_light", line_numbers=True, word_wrap=True),
        *[output.styled(f"… and {rest:,} more lines: print(….decode()) shows all", "dim")] * (rest > 0),
    ]


def _list(rows: Sequence[msgspec.Struct]) -> Iterable[RenderableType]:
    shown: Any = rows[:_MOST_ROWS]
    if isinstance(shown[0], Compile):
        yield compiles.table(shown, without=["job"] if len({row.job for row in shown}) == 1 else [])
    elif isinstance(shown[0], Finding):
        yield from (part for finding in shown for part in report.describe_finding(finding))
    else:
        columns = {name: [getattr(row, name) for row in shown] for name in shown[0].__struct_fields__}
        names = [
            name for name, values in columns.items() if any(isinstance(each, (str, int, float)) for each in values)
        ]
        cells = ([_short(name, getattr(row, name), 40) for name in names[:_MOST_COLUMNS]] for row in shown)
        yield output.table([f"*{name}" for name in names[:_MOST_COLUMNS]], cells)
    if len(rows) > _MOST_ROWS:
        yield output.styled(f"… and {len(rows) - _MOST_ROWS:,} more: triton_trace_collector.to_pandas shows all", "dim")


def _fields(value: msgspec.Struct) -> Iterable[RenderableType]:
    """Show the plain fields as a table, and below it the view of each field that holds results."""
    fields = msgspec.structs.asdict(value)
    nested = {
        name: each
        for name, each in fields.items()
        if isinstance(each[0] if isinstance(each, list) and each else each, msgspec.Struct)
    }
    plain = [(name, each) for name, each in fields.items() if name not in nested and each not in (None, [], {})]
    yield output.fields((name, _short(name, each, _MOST_CHARACTERS)) for name, each in plain)
    for name, each in nested.items():
        yield from output.section(name, *render(each))


def _short(name: str, value: object, room: int) -> str | None:
    if value is None:
        return None
    if isinstance(value, int) and name in ("time_us", "start_us", "end_us"):
        return units.moment(value)
    return output.shortened(f"{value:.4g}" if isinstance(value, float) else str(value), room)
