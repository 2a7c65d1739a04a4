"""Writes constexprs and cache keys as JSON that keeps their Python types, and builds them again for `preload`.

A plain value stands for itself. Any other is a list that starts with its kind.
"""

import dataclasses
import enum
import functools
import importlib
import math
import sys
import types
from collections.abc import Iterator
from typing import Any

from triton_trace.hooks.compat import compiler as compat

_PLAIN = (str, int, bool, type(None))


class UnsupportedValueError(Exception):
    """The value is of a type that cannot be built again, such as a tensor or an instance of the job's own class."""


def encode(value: Any) -> Any:
    kind = type(value)
    if kind in _PLAIN:
        return value
    if kind is tuple or kind is list:
        return [kind.__name__, *[each if type(each) in _PLAIN else encode(each) for each in value]]
    if kind is dict:
        return ["dict", *[each if type(each) in _PLAIN else encode(each) for pair in value.items() for each in pair]]
    if kind is float:
        return value if math.isfinite(value) else ["float", repr(value)]
    return _encode_object(value, kind)


def _encode_object(value: Any, kind: Any) -> list[Any]:
    language = sys.modules["triton.language"]
    if kind is language.constexpr:
        return ["constexpr", encode(value.value)]
    if kind is language.dtype:
        return ["dtype", value.name]
    if kind is getattr(sys.modules.get("torch"), "dtype", None):
        return ["named", "torch", str(value).removeprefix("torch.")]
    if kind is types.FunctionType or issubclass(kind, type):
        return ["named", *_name_of(value)]
    if issubclass(kind, compat.jit_callable_class()):
        return ["named", *_name_of(value.fn)]
    if issubclass(kind, enum.Enum):
        return ["named", kind.__module__, f"{_name_of(kind)[1]}.{value._name_}"]
    if issubclass(kind, tuple) and hasattr(kind, "_fields"):
        return _encode_record(value, dict(zip(kind._fields, value, strict=True)))
    if dataclasses.is_dataclass(kind):  # such as Gluon's layouts
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(kind) if field.init}
        return _encode_record(value, fields)
    raise UnsupportedValueError(kind.__name__)


def _encode_record(value: Any, fields: dict[str, Any]) -> list[Any]:
    """Encodes a named tuple or a dataclass, unless its repr hides a string, which may then be a secret."""
    encoded = ["record", *_name_of(type(value)), encode(fields)]
    if not all(text in repr(value) for text in _string_reprs(list(fields.values()))):
        raise UnsupportedValueError(type(value).__name__)
    return encoded


def _string_reprs(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield repr(value)
    elif type(value) is sys.modules["triton.language"].constexpr:
        yield from _string_reprs(value.value)
    elif isinstance(value, (tuple, list, dict)):
        for each in value.items() if isinstance(value, dict) else value:
            yield from _string_reprs(each)
    elif dataclasses.is_dataclass(type(value)):
        yield from _string_reprs([getattr(value, field.name) for field in dataclasses.fields(value) if field.init])


def _name_of(defined: Any) -> tuple[str, str]:
    if "<" in defined.__qualname__:  # a lambda, or defined inside a function
        raise UnsupportedValueError(defined.__qualname__)
    return defined.__module__, defined.__qualname__


def decode(encoded: Any) -> Any:
    """Returns the value that `encode` wrote. It imports the modules that the value names."""
    match encoded:
        case ["tuple", *items]:
            return tuple(map(decode, items))
        case ["list", *items]:
            return list(map(decode, items))
        case ["dict", *items]:
            return dict(zip(map(decode, items[::2]), map(decode, items[1::2]), strict=True))
        case ["float", text]:
            return float(text)
        case ["constexpr", value]:
            return sys.modules["triton.language"].constexpr(decode(value))
        case ["dtype", name]:
            return sys.modules["triton.language"].dtype(name)
        case ["named", module, name]:
            return _find(module, name)
        case ["record", module, name, fields]:
            return _find(module, name)(**decode(fields))
    return encoded


def _find(module: str, name: str) -> Any:
    # multiprocessing's spawned children have the main script under a second name.
    found = importlib.import_module("__main__" if module == "__mp_main__" else module)
    return functools.reduce(getattr, name.split("."), found)
