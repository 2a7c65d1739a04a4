"""What a store remembers about itself. It is kept in the index, so a backup has it and all collectors share it."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import msgspec

from triton_trace_collector.base import units
from triton_trace_collector.store.interfaces import Index
from triton_trace_collector.store.records import Usage

T = TypeVar("T")


class Policy(msgspec.Struct, frozen=True):
    """The limits of retention. None is no limit."""

    max_age_seconds: float | None = None
    max_bytes: int | None = None

    def is_exceeded_by(self, usage: Usage) -> bool:
        return self.max_bytes is not None and usage.total_bytes > self.max_bytes

    def __str__(self) -> str:
        age = self.max_age_seconds
        limits = [] if age is None else [f"{age / 86400:g} d" if age >= 86400 else units.duration(age * 1000)]
        limits += [] if self.max_bytes is None else [units.size(self.max_bytes)]
        return f"at most {' and '.join(limits)}" if limits else "everything"


class Deleted(msgspec.Struct, kw_only=True):
    traces: int = 0
    compiles: int = 0


@dataclass(frozen=True)
class Setting(Generic[T]):
    """A typed value that is stored in the index under a name."""

    name: str
    type: type[T]

    def read(self, index: Index) -> T | None:
        value = index.setting(self.name)
        return None if value is None else msgspec.json.decode(value, type=self.type)

    def write(self, index: Index, value: T) -> None:
        index.set_setting(self.name, msgspec.json.encode(value))


LIMITS = Setting("limits", Policy)
AGE_CHECK_DUE_US = Setting("age_check_due_us", int)
DELETED_FOR_SIZE = Setting("deleted_for_size", Deleted)  # in the store's whole life
