"""What the global names in a kernel's source mean, so that a bundle's script can define them again.

Only what Triton accepts in a kernel has its value kept. Any other object may hold a secret.
"""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import types
from collections.abc import Sequence
from typing import Any

_TOKEN = re.compile(
    r"""#[^\n]*|"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?<![\w.])([^\W\d][\w.]*)""", re.DOTALL
)
_MISSING = object()


def described(functions: Sequence[Any]) -> list[dict[str, object]]:
    """For each JITFunction in turn, or whatever has its `fn` and `src`, its entry of `names.SOURCE_BINDINGS`."""
    places = {id(function.fn): place for place, function in enumerate(functions)}
    entries: list[dict[str, object]] = []
    for function in functions:
        entries.append({"names": _bindings(function, places), "type": type(function).__name__})
        if getattr(function, "noinline", None):
            entries[-1]["noinline"] = True
    return entries


@functools.lru_cache(maxsize=1024)
def _dotted_names(text: str) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(name.split(".")) for name in dict.fromkeys(_TOKEN.findall(text)) if name)


def _bindings(function: Any, places: dict[int, int]) -> dict[str, list[object]]:
    python = function.fn
    code, cells = python.__code__, {}
    for name, cell in zip(code.co_freevars, python.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # the variable is not assigned yet
            cells[name] = cell.cell_contents
    defaults = set(map(id, python.__defaults__ or ()))
    found: dict[str, list[object]] = {}
    for parts in _dotted_names(function.src):
        value, depth = cells.get(parts[0], python.__globals__.get(parts[0], _MISSING)), 1
        # A parameter can share its name with the global that is its default.
        if value is _MISSING or (parts[0] in code.co_varnames and id(value) not in defaults):
            continue
        # vars(), not getattr(): that could run the job's code.
        while depth < len(parts) and _is_module(value) and not _comes_with_triton(value.__name__):
            value, depth = vars(value).get(parts[depth], _MISSING), depth + 1
        if value is not _MISSING and (name := ".".join(parts[:depth])) not in found:
            found[name] = _binding(value, places, is_default=id(value) in defaults)
    return found


def _binding(value: Any, places: dict[int, int], *, is_default: bool) -> list[object]:
    from triton_trace.hooks.facts import text_of

    kind = type(value)
    if _is_tritons(kind.__module__) and (wrapped := id(getattr(value, "__dict__", {}).get("fn"))) in places:
        return ["function", places[wrapped]]
    if _is_module(value):
        return ["module", value.__name__]
    if _is_tritons(kind.__module__) and kind.__name__ == "constexpr":
        return ["constexpr", text_of(value)]
    is_named = issubclass(kind, (type, types.FunctionType)) or (_is_tritons(kind.__module__) and callable(value))
    if is_named:
        module, name = getattr(value, "__module__", None), getattr(value, "__name__", "")
        if _is_tritons(module) and getattr(sys.modules.get(module or ""), name, None) is value:
            return ["import", module, name]
        return ["callable" if kind is types.FunctionType else "object"]
    if value is None or kind in (bool, int, float) or _is_tritons(kind.__module__) or (is_default and kind is str):
        return ["value", text_of(value)]
    return ["object"]


def _is_module(value: object) -> bool:
    return issubclass(type(value), types.ModuleType)


def _comes_with_triton(module: str) -> bool:
    return _is_tritons(module) or module in sys.stdlib_module_names


def _is_tritons(module: object) -> bool:
    return isinstance(module, str) and module.partition(".")[0] == "triton"
