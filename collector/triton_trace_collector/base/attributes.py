"""Read OTLP attributes as Python values. Any sender may use our keys, so a value of the wrong type counts as absent."""

import enum
import functools
import math
import types
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

import msgspec

if TYPE_CHECKING:
    from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

T = TypeVar("T")
MAX_COUNT = 1 << 44  # sums of counts must still fit in 64 bits


@dataclass(frozen=True)
class FromAttribute:
    """Marks a field of a model as the value of an attribute: `symbol: Annotated[str | None, FromAttribute(KEY)]`.

    The field's type says how the value is read. str, int, float, bool, Literal, Enum, list[str] and list[int] are
    attribute values; any other type is JSON in a string. Give the field a default, for spans without the attribute.
    """

    key: str


class Attributes(dict[str, Any]):
    """Attribute values by key, with a getter for each type. A getter returns None if the value has another type."""

    @classmethod
    def of(cls, pairs: Iterable["KeyValue"]) -> "Attributes":
        return cls({pair.key: python_value(pair.value) for pair in pairs})

    def text(self, key: str) -> str | None:
        value = self.get(key)
        return value if type(value) is str and value else None

    def count(self, key: str) -> int | None:
        """Return an integer from 0 to MAX_COUNT."""
        value = self.get(key)
        return value if type(value) is int and 0 <= value <= MAX_COUNT else None

    def number(self, key: str) -> float | None:
        value: Any = self.get(key)
        return float(value) if type(value) in (int, float) and abs(value) < 1e18 else None

    def flag(self, key: str) -> bool | None:
        value = self.get(key)
        return value if type(value) is bool else None

    def choice(self, key: str, kind: Any) -> Any:
        """Return the value as a member of the Literal or Enum `kind`."""
        try:
            return msgspec.convert(self.get(key), kind)
        except msgspec.ValidationError:
            return None

    def array(self, key: str, kind: type[T]) -> list[T]:
        """Return an array whose elements all have the type `kind`, or else an empty list."""
        value = self.get(key)
        return value if type(value) is list and set(map(type, value)) <= {kind} else []

    def json(self, key: str, kind: type[T]) -> T | None:
        return from_json(self.text(key), kind)

    def with_prefix(self, prefix: str) -> dict[str, Any]:
        """Return the attributes whose key starts with `prefix`, by the rest of the key."""
        return {key[len(prefix) :]: value for key, value in self.items() if key.startswith(prefix)}

    def fields_of(self, model: type) -> dict[str, Any]:
        """Return the values of the model's `FromAttribute` fields, by field name, leaving out those that are absent."""
        found = ((name, read(self, key)) for name, key, read in _marked_fields(model) if key in self)
        return {name: value for name, value in found if value is not None}


def keys_of(model: type) -> list[str]:
    """Return the attribute keys of the model's `FromAttribute` fields."""
    return [key for _, key, _ in _marked_fields(model)]


def from_json(text: str | bytes | None, kind: type[T]) -> T | None:
    """Decode JSON as `kind`, or return None if it is missing or does not fit."""
    try:
        return msgspec.json.decode(text, type=kind) if text else None
    except (msgspec.DecodeError, RecursionError):
        return None


def python_value(value: "AnyValue") -> Any:
    """Convert an OTLP value to a Python scalar, list or dict."""
    if text := value.string_value:
        return text
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [python_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: python_value(pair.value) for pair in value.kvlist_value.values}
    return None if kind is None else getattr(value, kind)


def tag_value(value: "AnyValue") -> str | bool | int | float | bytes:
    """Convert an OTLP value to a scalar, as a Jaeger tag has it: an array or a map becomes JSON text."""
    kind = value.WhichOneof("value")
    if kind in ("array_value", "kvlist_value"):
        return msgspec.json.encode(python_value(value)).decode()
    scalar: str | bool | int | float | bytes = getattr(value, kind) if kind else ""
    # One NaN makes Jaeger fail to encode the whole reply as JSON.
    return str(scalar) if isinstance(scalar, float) and not math.isfinite(scalar) else scalar


_Getter = Callable[[Attributes, str], Any]
_SCALAR_GETTERS: dict[type, _Getter] = {
    str: Attributes.text,
    int: Attributes.count,
    float: Attributes.number,
    bool: Attributes.flag,
}


@functools.cache
def _marked_fields(model: type) -> list[tuple[str, str, _Getter]]:
    """Return the name, the attribute key and the getter of each `FromAttribute` field."""
    return [
        (name, mark.key, _getter(get_args(hint)[0]))
        for name, hint in get_type_hints(model, include_extras=True).items()
        for mark in getattr(hint, "__metadata__", ())
        if isinstance(mark, FromAttribute)
    ]


def _getter(kind: Any) -> _Getter:
    if get_origin(kind) in (Union, types.UnionType):
        (kind,) = set(get_args(kind)) - {types.NoneType}
    if kind in (list[str], list[int]):
        return functools.partial(Attributes.array, kind=get_args(kind)[0])
    if get_origin(kind) is Literal or isinstance(kind, enum.EnumMeta):
        return functools.partial(Attributes.choice, kind=kind)
    return _SCALAR_GETTERS.get(kind) or functools.partial(Attributes.json, kind=kind)
