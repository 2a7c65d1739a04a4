"""Where in the user's source the interpreter is."""

from __future__ import annotations

import inspect
import linecache
import sys
import textwrap
from types import FrameType
from typing import Any, NamedTuple

from triton_trace.compat import compiler as compat
from triton_trace.hooks import sources

_MACHINERY = ("triton.", "triton_trace.", "numpy.")
_LONGEST_TEXT = 200


class Place(NamedTuple):
    file: str
    line: int
    function: str

    def described(self) -> dict[str, object]:
        return {**self._asdict(), "text": linecache.getline(self.file, self.line).strip()[:_LONGEST_TEXT]}


def is_machinery(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_MACHINERY)


def current() -> Place:
    frame = sys._getframe(1)
    while frame.f_back is not None and is_machinery(frame):
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno, frame.f_code.co_name)


def of_error(error: BaseException) -> Place | None:
    """The innermost line of the user's that the innermost cause passed through."""
    found = None
    seen = set()
    cause: BaseException | None = error
    while cause is not None and id(cause) not in seen:
        seen.add(id(cause))
        entry = cause.__traceback__
        while entry is not None:
            if not is_machinery(entry.tb_frame):
                found = Place(entry.tb_frame.f_code.co_filename, entry.tb_lineno, entry.tb_frame.f_code.co_name)
            entry = entry.tb_next
        cause = cause.__cause__
    return found


def functions_of(kernel: Any, constants: list[object]) -> list[sources.Function]:
    """The text of a plain function and of its callees. Unlike compiled kernels, interpreted ones keep none."""
    found = [kernel]
    queue = [*sources.referenced(kernel), *constants]
    while queue:
        value = queue.pop(0)
        if type(value).__name__ == "InterpretedFunction" or issubclass(type(value), compat.jit_callable_class()):
            function = vars(value)["fn"]
            if function not in found and not function.__module__.startswith(_MACHINERY):
                found.append(function)
                queue += sources.referenced(function)
    return list(dict.fromkeys(filter(None, map(_text_of, found))))


def _text_of(function: Any) -> sources.Function | None:
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)[code.co_firstlineno - 1 :]
    start = next((index for index, line in enumerate(lines) if line.lstrip().startswith("def ")), None)
    if start is None:  # made by exec(), which the interpreter accepts
        return None
    text = textwrap.dedent("".join(inspect.getblock(lines[start:])))
    return sources.Function(function.__name__, code.co_filename, code.co_firstlineno + start, text)
