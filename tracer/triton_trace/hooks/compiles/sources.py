"""Finds the Python source of a kernel and of every function that it calls."""

import contextlib
import os
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace_proto import ids

_MAX_FUNCTIONS = 200


class Function:
    """A JIT function's source. `line` is that of its `def`, and `jit` is Triton's object for it."""

    def __init__(self, name: str, file: str, line: int, text: str, jit: Any) -> None:
        self.name, self.file, self.line, self.text, self.jit = name, file, line, text, jit

    def content(self) -> bytes:
        return self.text.encode(errors="replace")

    def describe(self) -> dict[str, object]:
        return {"name": self.name, "file": self.file, "line": self.line, "digest": ids.digest(self.content())}


def functions_of(kernel: Any, constants: Iterable[object] = ()) -> list[Function]:
    """Returns the kernel, then its callees, including those passed as `constants`, but none of Triton's own."""
    jit_callable = compat.jit_callable_class()
    triton_folder = os.path.dirname(sys.modules["triton"].__file__ or "") + os.sep
    found = {id(kernel): kernel}
    queue: list[Any] = [*referenced_values(kernel.fn), *constants]
    while queue and len(found) < _MAX_FUNCTIONS:
        value = queue.pop(0)
        if type(value).__name__ == "constexpr":
            value = vars(value).get("value")
        if issubclass(type(value), tuple):
            queue += tuple.__getitem__(value, slice(_MAX_FUNCTIONS))
        # type(), not isinstance(): that would ask the job's lazy proxies for their __class__.
        is_new = issubclass(type(value), jit_callable) and id(value) not in found
        if is_new and not value.fn.__code__.co_filename.startswith(triton_folder):
            found[id(value)] = value
            queue += referenced_values(value.fn)
    return [
        Function(each.fn.__name__, each.fn.__code__.co_filename, compat.definition_line(each), each.src, each)
        for each in found.values()
    ]


def referenced_values(python: types.FunctionType) -> Iterator[object]:
    """Yields the objects that a function's names may refer to, without parsing it or running the job's code."""
    names = list(dict.fromkeys(_names_in(python.__code__)))
    values = [python.__globals__[name] for name in names if name in python.__globals__]
    for cell in python.__closure__ or ():
        with contextlib.suppress(ValueError):  # the variable is not assigned yet
            values.append(cell.cell_contents)
    values += python.__defaults__ or ()
    seen = set()
    while values:
        value = values.pop(0)
        if not issubclass(type(value), (types.ModuleType, type)):
            yield value
        elif id(value) not in seen and not str(vars(value).get("__name__", "")).startswith("triton.language"):
            seen.add(id(value))
            members = vars(value)
            values += [members[name] for name in names if name in members]


def _names_in(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names_in(constant)
