"""Records the values that a kernel reads and that Triton's cache key leaves out, such as `settings.SCALE`."""

from __future__ import annotations

import collections
import enum
import functools
import inspect
import types
from collections.abc import Sequence
from typing import Any

from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import source_facts
from triton_trace.hooks.compiles.facts import as_json, text_of
from triton_trace.hooks.compiles.sources import Function
from triton_trace.journal import Attributes
from triton_trace_proto import ids
from triton_trace_proto.names import compiles as names

_MAX_ELEMENTS = 64
_LANGUAGES = ("triton.language", "triton.experimental.gluon.language")
# The descriptors of slots and of a named tuple's fields. Reading these runs none of the job's code.
_FIELDS = (types.MemberDescriptorType, type(vars(collections.namedtuple("Pair", "first"))["first"]))
_MISSING = object()


def value_attributes(functions: Sequence[Function], source: Any) -> Attributes:
    """Returns `names.SOURCE_UNKEYED` for a kernel and its callees, compiled from the ASTSource `source`."""
    constants = getattr(source, "constants", {})
    arguments = {source.fn.arg_names[path[0]]: value for path, value in constants.items() if len(path) == 1}
    values = [_values_in(function, {} if place else arguments) for place, function in enumerate(functions)]
    return {names.SOURCE_UNKEYED: as_json(values) if any(values) else None}


def _values_in(function: Function, arguments: dict[str, object]) -> dict[str, str]:
    python, found = function.jit.fn, {}
    cells, local_names = source_facts.closure_values(python), python.__code__.co_varnames
    for name, chains in _chains_by_root(function.text).items():
        is_local = name in local_names
        root = (arguments if is_local else cells if name in cells else python.__globals__).get(name, _MISSING)
        if root is _MISSING or source_facts.is_library_module(root):
            continue
        is_root_keyed = is_local or (_is_constexpr(root) and compat.keys_on_constexpr_globals())
        for parts in chains:
            value, depth = _follow(root, parts)
            if not (depth == 1 and is_root_keyed) and (text := _text(value)) is not None:
                found[".".join(parts[:depth])] = text
    return found


@functools.lru_cache(maxsize=1024)
def _chains_by_root(text: str) -> dict[str, list[tuple[str, ...]]]:
    """Returns the dotted names in a function's text, by their first part."""
    chains: dict[str, list[tuple[str, ...]]] = {}
    for parts in source_facts.dotted_names(text):
        chains.setdefault(parts[0], []).append(parts)
    return chains


def _follow(value: Any, parts: tuple[str, ...]) -> tuple[object, int]:
    """Follows a dotted name to a constant, without running the job's code. Also returns how many parts that took."""
    for depth, part in enumerate(parts[1:], 1):
        holder = vars(value).get("value") if _is_constexpr(value) else value
        if source_facts.is_library_module(holder):
            return _MISSING, depth
        if not issubclass(type(holder), tuple) and _text(holder) is not None:
            return value, depth
        member = inspect.getattr_static(holder, part, _MISSING)
        if member is _MISSING:
            if holder is value:
                return value, depth
            member = holder if part == "value" else _MISSING
        elif type(member) in _FIELDS and not issubclass(type(holder), type):
            try:
                member = member.__get__(holder)
            except AttributeError:  # a slot that is not assigned
                member = _MISSING
        value = member
    return value, len(parts)


def _text(value: Any) -> str | None:
    """Returns a constant's text, or None for any other object."""
    kind = type(value)
    if _is_constexpr(value):
        return text_of(value) if type(value.value) is str else _text(value.value)
    if value is None or kind in (bool, int, float):
        return repr(value)
    if kind is str:  # it may be a secret
        return f"<text {ids.digest(value.encode(errors='replace'))[:8]}>"
    if issubclass(kind, enum.Enum):
        return f"{kind.__name__}.{value._name_}"
    if (kind is list or issubclass(kind, tuple)) and len(value) <= _MAX_ELEMENTS:
        texts = [None if type(each) is list else _text(each) for each in value]
        return None if None in texts else f"[{', '.join(map(str, texts))}]"
    if kind is types.FunctionType:  # an alias such as `exp = tl.exp2`
        return f"{value.__module__}.{value.__name__}" if str(value.__module__).startswith(_LANGUAGES) else None
    return text_of(value) if str(kind.__module__).startswith(_LANGUAGES) else None


def _is_constexpr(value: object) -> bool:
    return type(value).__name__ == "constexpr"
