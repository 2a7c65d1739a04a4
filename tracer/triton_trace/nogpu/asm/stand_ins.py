"""Turns the dtypes and meta tensors that asm() accepts into arguments that Triton can specialize on."""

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


def _also_in_tuples(convert: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Applies `convert` inside tuples too, which are kernel arguments like any other."""

    def apply(value: Any) -> Any:
        if not isinstance(value, tuple):
            return convert(value)
        items = map(apply, value)
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)

    return apply


def _is_instance(value: object, module: str, name: str) -> bool:
    """isinstance, without importing a module that the caller never used."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


@_also_in_tuples
def dtype_as_pointer(value: Any) -> Any:
    """Replaces a dtype by a pointer. A tensor descriptor is copied, since a config's hook may set its block shape."""
    if isinstance(value, tl.pointer_type):
        return Pointer(value.element_ty)
    if isinstance(value, tl.dtype) or _is_instance(value, "torch", "dtype") or _is_instance(value, "numpy", "dtype"):
        return Pointer(value)
    if isinstance(value, type) and issubclass(value, getattr(sys.modules.get("numpy"), "generic", ())):
        return Pointer(sys.modules["numpy"].dtype(value))
    return copy.copy(value) if hasattr(value, "block_shape") else value


@_also_in_tuples
def as_meta_tensor(value: Any) -> Any:
    """Replaces a tensor by a meta tensor, which a config's hook can write to without touching the caller's data."""
    if _is_instance(value, "torch", "Tensor"):
        return value.detach().to("meta")
    if isinstance(value, Pointer) and _is_instance(value.dtype, "torch", "dtype"):
        return sys.modules["torch"].empty(0, dtype=value.dtype, device="meta")
    return value


@_also_in_tuples
def meta_tensor_as_pointer(value: Any) -> Any:
    """Replaces a meta or fake tensor, which has no address, by a pointer with the alignment of its offset."""
    if _is_instance(value, "torch", "Tensor") and value.untyped_storage().device.type == "meta":
        return Pointer(value.dtype, value.storage_offset() * value.element_size(), value.untyped_storage().nbytes())
    return value
