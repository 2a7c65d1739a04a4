"""Describes a kernel's functions and the global names that they use, so that a bundle can define them again.

Only what Triton accepts in a kernel has its value kept. Any other object may hold a secret.
"""

import contextlib
import functools
import re
import sys
import types
from collections.abc import Sequence
from typing import Any

from triton_trace.hooks.compiles.facts import as_json, text_of
from triton_trace.hooks.compiles.sources import Function
from triton_trace.journal import Attributes
from triton_trace_proto.names import compiles as names

# Matches comments and strings, to skip them, and captures dotted names.
_TOKEN = r"""#[^\n]*|"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?<![\w.])([^\W\d][\w.]*)"""
_MISSING = object()


def source_attributes(kernel: Any, functions: list[Function]) -> Attributes:
    described = [function.describe() for function in functions]
    return {
        names.SOURCE_FUNCTIONS: as_json(described),
        names.SOURCE_DIGESTS: [str(function["digest"]) for function in described],
        names.SOURCE_BINDINGS: as_json(_describe_bindings([function.jit for function in functions])),
        names.SOURCE_FIRST_LINE: getattr(kernel, "starting_line_number", None),
    }


def global_attributes(*functions: Any) -> Attributes:
    """Describes the numbers and Triton objects that the functions use as globals. Call it after Triton hashed them."""
    # From each callee too: up to 3.6 Triton merges a callee's globals into its caller's before it has found them.
    tables = [getattr(function, "used_global_vals", {}) for function in reversed(functions)]
    used = {name: value for table in tables for (name, _), (value, _) in table.items()}
    kept = {
        name: text_of(value)
        for name, value in used.items()
        if isinstance(value, (int, float)) or type(value).__module__.startswith("triton.language")
    }
    return {names.SOURCE_GLOBALS: as_json(kept) if kept else None}


def _describe_bindings(functions: Sequence[Any]) -> list[dict[str, object]]:
    """Returns the value of `names.SOURCE_BINDINGS`: for each JITFunction, what its global names refer to."""
    places = {id(function.fn): place for place, function in enumerate(functions)}
    entries: list[dict[str, object]] = []
    for function in functions:
        entries.append({"names": _describe_names(function, places), "type": type(function).__name__})
        if getattr(function, "noinline", None):
            entries[-1]["noinline"] = True
    return entries


@functools.lru_cache(maxsize=1024)
def dotted_names(text: str) -> tuple[tuple[str, ...], ...]:
    """Returns the names in a function's text, each split at its dots."""
    return tuple(tuple(name.split(".")) for name in dict.fromkeys(re.findall(_TOKEN, text, re.DOTALL)) if name)


def closure_values(python: types.FunctionType) -> dict[str, object]:
    cells = {}
    for name, cell in zip(python.__code__.co_freevars, python.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable is not assigned yet
            cells[name] = cell.cell_contents
    return cells


def _describe_names(function: Any, places: dict[int, int]) -> dict[str, list[object]]:
    python = function.fn
    code, cells = python.__code__, closure_values(python)
    defaults = set(map(id, python.__defaults__ or ()))
    found: dict[str, list[object]] = {}
    for parts in dotted_names(function.src):
        value, depth = cells.get(parts[0], python.__globals__.get(parts[0], _MISSING)), 1
        # A parameter can share its name with the global that is its default.
        if value is _MISSING or (parts[0] in code.co_varnames and id(value) not in defaults):
            continue
        # vars(), not getattr(): that could run the job's code.
        while depth < len(parts) and _is_module(value) and not is_library_module(value):
            value, depth = vars(value).get(parts[depth], _MISSING), depth + 1
        if value is not _MISSING and (name := ".".join(parts[:depth])) not in found:
            found[name] = _describe_value(value, places, is_default=id(value) in defaults)
    return found


def _describe_value(value: Any, places: dict[int, int], *, is_default: bool) -> list[object]:
    kind = type(value)
    if _is_triton_module(kind.__module__) and (wrapped := id(getattr(value, "__dict__", {}).get("fn"))) in places:
        return ["function", places[wrapped]]
    if _is_module(value):
        return ["module", value.__name__]
    if _is_triton_module(kind.__module__) and kind.__name__ == "constexpr":
        return ["constexpr", text_of(value)]
    is_named = issubclass(kind, (type, types.FunctionType)) or (_is_triton_module(kind.__module__) and callable(value))
    if is_named:
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if _is_triton_module(module) and getattr(sys.modules.get(module or ""), name, None) is value:
            return ["import", module, name]
        return ["callable" if kind is types.FunctionType else "object"]
    if (
        value is None
        or kind in (bool, int, float)
        or _is_triton_module(kind.__module__)
        or (is_default and kind is str)
    ):
        return ["value", text_of(value)]
    return ["object"]


def _is_module(value: object) -> bool:
    return issubclass(type(value), types.ModuleType)


def is_library_module(value: Any) -> bool:
    """Returns whether the value is a module of Triton or of the standard library."""
    return _is_module(value) and (_is_triton_module(value.__name__) or value.__name__ in sys.stdlib_module_names)


def _is_triton_module(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "triton"
