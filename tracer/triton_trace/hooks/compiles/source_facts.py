"""Describes a kernel's functions and the global names that they use, so that a bundle can define them again.

Only what Triton accepts in a kernel has its value kept. Any other object may hold a secret.
"""

import contextlib
import functools
import re
import sys
import types
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from triton_trace.hooks.compiles.facts import as_json, text_of
from triton_trace.hooks.compiles.sources import Function
from triton_trace.journal import Attributes
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import rebuilding

# Matches comments and strings, to skip them, and captures dotted names.
_TOKEN = r"""#[^\n]*|"{3}.*?"{3}|'{3}.*?'{3}|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|(?<![\w.])([^\W\d][\w.]*)"""
_MISSING = object()
_PLAIN = (bool, int, float, str, type(None))
_StandIn = Callable[[object], str | None]


def source_attributes(kernel: Any, functions: list[Function], source: Any = None) -> Attributes:
    """Describes the functions, and those constexprs and tuples of the ASTSource `source` that need more than a repr."""
    described = [function.describe() for function in functions]
    places = {id(function.jit.fn): place for place, function in enumerate(functions)}

    def stand_in(value: object) -> str | None:
        value = vars(value).get("value") if type(value).__name__ == "constexpr" else value
        if type(value) in _PLAIN or type(value).__name__ == "dtype":
            return None
        from triton_trace.hooks.compiles.stand_ins import describe

        return describe(value, places, (chain for function in functions for chain in dotted_names(function.text)))

    constants = getattr(source, "constants", {}).items()
    stand_ins = {".".join(map(str, path)): text for path, value in constants if (text := stand_in(value))}
    fields = dict(_tuple_fields(getattr(source, "signature", {}).items()))
    return {
        rebuilding.STAND_INS: as_json(stand_ins) if stand_ins else None,
        rebuilding.TUPLE_FIELDS: as_json(fields) if fields else None,
        names.SOURCE_FUNCTIONS: as_json(described),
        names.SOURCE_DIGESTS: [str(function["digest"]) for function in described],
        names.SOURCE_BINDINGS: as_json(_describe_bindings([function.jit for function in functions], places, stand_in)),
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


def _tuple_fields(types: Iterable[tuple[object, object]]) -> Iterator[tuple[str, list[str]]]:
    """Yields each tuple among a signature's types, such as `pair[0]`, with a named one's class and fields."""
    for name, kind in types:
        if isinstance(kind, tuple):
            yield str(name), [type(kind).__name__, *kind._fields] if hasattr(kind, "_fields") else []
            yield from _tuple_fields((f"{name}[{index}]", each) for index, each in enumerate(kind))


def _describe_bindings(functions: Sequence[Any], places: dict[int, int], stand_in: _StandIn) -> list[dict[str, object]]:
    """Returns the value of `names.SOURCE_BINDINGS`: for each JITFunction, what its global names refer to."""
    entries: list[dict[str, object]] = []
    for function in functions:
        entries.append(
            {
                "names": _describe_names(function, places, stand_in),
                "type": type(function).__name__,
                "module": function.fn.__module__,
                "qualname": function.fn.__qualname__,
                "first_line": getattr(function, "starting_line_number", None),
            }
        )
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


def _describe_names(function: Any, places: dict[int, int], stand_in: _StandIn) -> dict[str, list[object]]:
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
            found[name] = binding = _describe_value(value, places, is_default=id(value) in defaults)
            # Of the job's other objects, Triton accepts only classes, functions and named tuples.
            is_accepted = binding[0] != "object" or callable(value) or hasattr(type(value), "_fields")
            if binding[0] in ("constexpr", "callable", "object") and is_accepted and (text := stand_in(value)):
                binding.append(text)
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
