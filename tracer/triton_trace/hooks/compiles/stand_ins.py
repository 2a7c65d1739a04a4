"""Describes the constexprs whose repr is not enough to build them again, such as enums and the job's own objects.

A description is an expression of literals and the calls below, which the collector's bundle/script/values.py parses.
An object is described by the attributes that the kernel names, so it needs neither its class nor the job's files.

    Function(2)                         the third of the compile's functions
    Imported('math', 'log2')            what a module has under this name
    Enum('Mode', 'int', {'A': 1})       an enum class; a member is Enum(…).A
    Tuple('Point', ['x', 'y'])          a named tuple's class; an instance is Tuple(…)(1, 2)
    Object('Config', 'its repr', size=4)
"""

from __future__ import annotations

import enum
import inspect
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from triton_trace.hooks.compiles.facts import text_of

_MAX_CHARACTERS = 32_000
_MAX_DEPTH = 8
_OPERATORS = ("__bool__", "__call__", "__getattr__", "__getitem__", "__index__", "__int__", "__len__", "__mul__")
_MISSING = object()


class _NotDescribedError(Exception):
    pass


def describe(value: Any, places: Mapping[int, int], chains: Iterable[tuple[str, ...]]) -> str | None:
    """Returns the value's description, or None if its repr is one or it cannot be described.

    `places` has the index of each of the compile's functions, by its id. `chains` are the dotted names in their texts.
    """
    text = text_of(value)
    try:
        described = _Describer(places, chains, text).expression(value, 0)
    except _NotDescribedError:
        return None
    return described if described != text and len(described) <= _MAX_CHARACTERS else None


class _Describer:
    def __init__(self, places: Mapping[int, int], chains: Iterable[tuple[str, ...]], text: str) -> None:
        self._places, self._chains, self._text = places, chains, text
        self._names: list[str] | None = None

    def expression(self, value: Any, depth: int) -> str:
        def inner(each: Any) -> str:
            return self.expression(each, depth + 1)

        kind = type(value)
        if depth > _MAX_DEPTH or (kind is str and repr(value) not in self._text):  # a string may be a secret
            raise _NotDescribedError
        if value is None or kind in (bool, int, float, str):
            return repr(value)
        if (kind is tuple or kind is list) and len(value) < _MAX_CHARACTERS:
            items = ", ".join(map(inner, value))
            return f"[{items}]" if kind is list else f"({items}{',' * (len(value) == 1)})"
        if issubclass(kind, tuple) and hasattr(kind, "_fields"):
            return f"{inner(kind)}({', '.join(map(inner, value))})"
        if issubclass(kind, enum.Enum):
            return f"{inner(kind)}.{value._name_}"
        if issubclass(kind, (type, types.FunctionType, types.BuiltinFunctionType)):
            return _class_or_function(value)
        if not _is_tritons(kind):
            return f"Object({', '.join([repr(kind.__name__), repr(text_of(value)), *self._attributes(value, inner)])})"
        if kind.__name__ == "constexpr":
            return f"constexpr[{inner(value.value)}]"
        if (place := self._places.get(id(getattr(value, "__dict__", {}).get("fn")))) is not None:
            return f"Function({place})"
        is_native_enum = kind.__module__.startswith("triton._C") and hasattr(value, "name")
        return f"{_class_or_function(kind)}.{value.name}" if is_native_enum else text_of(value)

    def _attributes(self, value: Any, inner: Any) -> Iterator[str]:
        """Yields `name=value` for each attribute that the kernel may read, without running its code."""
        if any(name in vars(owner) for owner in type(value).__mro__ for name in ("data_ptr", *_OPERATORS)):
            raise _NotDescribedError
        self._names = self._names or list(dict.fromkeys(name for chain in self._chains for name in chain[1:] if name))
        for name in self._names:
            member = inspect.getattr_static(value, name, _MISSING)
            if type(member) is types.MemberDescriptorType:  # a slot
                member = getattr(value, name, _MISSING)
            if member is _MISSING or name.startswith("__"):
                continue
            if hasattr(type(member), "__get__") and not _is_tritons(type(member)):  # a property or a method
                raise _NotDescribedError
            yield f"{name}={inner(member)}"


def _class_or_function(value: Any) -> str:
    if isinstance(value, type) and not _is_tritons(value):
        if issubclass(value, tuple) and hasattr(value, "_fields"):
            return f"Tuple({value.__name__!r}, {list(value._fields)!r})"
        if issubclass(value, enum.Enum) and not issubclass(value, enum.Flag):
            members = {name: member._value_ for name, member in value.__members__.items()}
            if all(type(each) in (int, float, str) for each in members.values()):
                base = "int" if issubclass(value, int) else "str" if issubclass(value, str) else "object"
                return f"Enum({value.__name__!r}, {base!r}, {members!r})"
    module, name = value.__module__, value.__qualname__
    if module in ("__main__", "__mp_main__") or getattr(sys.modules.get(module), "__dict__", {}).get(name) is not value:
        raise _NotDescribedError
    return f"Imported({module!r}, {name!r})"


def _is_tritons(kind: type) -> bool:
    return str(kind.__module__).partition(".")[0] == "triton"
