"""Reads span attributes. Any sender may use our names, so a value of the wrong type counts as absent."""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

T = TypeVar("T")
MAX_COUNT = 1 << 44


def plain(value: AnyValue) -> Any:
    text = value.string_value
    if text:
        return text
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [plain(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return {pair.key: plain(pair.value) for pair in value.kvlist_value.values}
    return None if kind is None else getattr(value, kind)


def from_json(text: str | bytes | None, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(text, type=kind) if text else None
    except (msgspec.DecodeError, RecursionError):
        return None


class Attributes(dict[str, Any]):
    @classmethod
    def of(cls, pairs: Iterable[KeyValue]) -> "Attributes":
        return cls({pair.key: plain(pair.value) for pair in pairs})

    def text(self, key: str) -> str | None:
        value = self.get(key)
        return value if type(value) is str and value else None

    def count(self, key: str) -> int | None:
        value = self.get(key)
        return value if type(value) is int and 0 <= value <= MAX_COUNT else None

    def number(self, key: str) -> float | None:
        value: Any = self.get(key)
        return float(value) if type(value) in (int, float) and abs(value) < 1e18 else None

    def flag(self, key: str, default: bool = False) -> bool:
        value = self.get(key)
        return value if type(value) is bool else default

    def array(self, key: str, kind: type[T]) -> list[T]:
        value = self.get(key)
        return value if type(value) is list and set(map(type, value)) <= {kind} else []

    def json(self, key: str, kind: type[T]) -> T | None:
        return from_json(self.text(key), kind)

    def under(self, prefix: str) -> dict[str, Any]:
        return {key[len(prefix) :]: value for key, value in self.items() if key.startswith(prefix)}
