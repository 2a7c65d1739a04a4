"""Arguments that have no memory behind them, in the form that Triton specializes on."""

from __future__ import annotations

import copy
import sys
from collections.abc import Callable
from typing import Any

import triton.language as tl


class Pointer:
    def __init__(self, dtype: object, offset: int = 0, size: int = 0) -> None:
        self.dtype = dtype
        self._offset = offset
        self._size = size

    def data_ptr(self) -> int:
        return self._offset

    def ptr_range(self) -> int:
        return self._size

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"a dtype in a tensor's place has no {name!r}: give asm() a tensor, such as a meta one")


def _each(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Applies `convert` inside tuples too, which are kernel arguments like any other."""

    def apply(value: Any) -> Any:
        if not isinstance(value, tuple):
            return convert(value)
        items = map(apply, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)

    return apply


def _is(value: object, module: str, name: str) -> bool:
    """isinstance, without importing a module that the caller never used."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@_each
def prepared(value: Any) -> Any:
    """A pointer for a dtype, and a copy of a tensor descriptor, whose block shape a config's hook may set."""
    if isinstance(value, tl.pointer_type):
        return Pointer(value.element_ty)
    if isinstance(value, tl.dtype) or _is(value, "torch", "dtype") or _is(value, "numpy", "dtype"):
        return Pointer(value)
    if isinstance(value, type) and issubclass(value, getattr(sys.modules.get("numpy"), "generic", ())):
        return Pointer(sys.modules["numpy"].dtype(value))
    return copy.copy(value) if hasattr(value, "block_shape") else value


@_each
def harmless(value: Any) -> Any:
    """A tensor that a config's hook can write to without touching the caller's data."""
    if _is(value, "torch", "Tensor"):
        return value.detach().to("meta")
    if isinstance(value, Pointer) and _is(value.dtype, "torch", "dtype"):
        return sys.modules["torch"].empty(0, dtype=value.dtype, device="meta")
    return value


@_each
def addressed(value: Any) -> Any:
    """A meta or fake tensor has no address, but a view's offset still decides its alignment."""
    if _is(value, "torch", "Tensor") and value.untyped_storage().device.type == "meta":
        return Pointer(value.dtype, value.storage_offset() * value.element_size(), value.untyped_storage().nbytes())
    return value
