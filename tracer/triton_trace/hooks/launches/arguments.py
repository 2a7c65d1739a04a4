"""Describes a launch's arguments: shapes and scalars. No tensor is kept alive, and none is read."""

import math
import operator
from collections.abc import Sequence
from typing import Any

_LARGEST_ALIGNMENT = 256
_LONGEST_TEXT = 120


def describe_arguments(names: Sequence[str], values: Sequence[Any]) -> list[dict[str, object]]:
    described: list[dict[str, object]] = []
    for position, value in enumerate(values):
        name = names[position] if position < len(names) else f"#{position}"
        if isinstance(value, tuple):
            described += describe_arguments([f"{name}[{i}]" for i in range(len(value))], value)
        else:
            described.append({"name": name, **_describe(value)})
    return described


def _describe(value: Any) -> dict[str, object]:
    if value is None or isinstance(value, int):
        return {"value": value}
    if isinstance(value, float):
        return {"value": value if math.isfinite(value) else str(value)}
    if isinstance(value, str):
        return {"value": value[:_LONGEST_TEXT]}
    if hasattr(value, "data_ptr"):
        return _describe_tensor(value)
    if hasattr(value, "block_shape") and hasattr(value, "base"):
        return _describe_tensor(value.base) | {"shape": sizes(value.shape), "strides": sizes(value.strides)}
    if type(value).__module__.startswith("triton.language"):
        return _describe(value.value) if hasattr(value, "value") else {"value": str(value)[:_LONGEST_TEXT]}
    return {"value": f"<{type(value).__name__}>"}


def _describe_tensor(tensor: Any) -> dict[str, object]:
    described: dict[str, object] = {}
    # Triton takes any object that has an address, so each of the rest may be missing or mean something else.
    try:
        address = tensor.data_ptr() | _LARGEST_ALIGNMENT
        described["alignment"] = address & -address
        described["dtype"] = str(tensor.dtype).removeprefix("torch.")
        described["shape"] = sizes(tensor.shape)
        described["strides"] = sizes(tensor.stride())
        if _storage_bytes(tensor) >= 1 << 31:
            described["over_2gb"] = True
    except (AttributeError, TypeError, RuntimeError):
        pass
    return described


def _storage_bytes(tensor: Any) -> int:
    """Returns the size on which Triton's AMD backend specializes a pointer, as far as the tensor or its base reaches.

    `untyped_storage()` would raise the storage's use count for good, and autograd would no longer add to it in place.
    """
    if hasattr(tensor, "ptr_range"):
        return int(tensor.ptr_range())
    whole = tensor if tensor._base is None else tensor._base
    last = sum((size - 1) * stride for size, stride in zip(whole.shape, whole.stride(), strict=False))
    return int((whole.storage_offset() + last + 1) * whole.element_size())


def sizes(values: Sequence[Any]) -> list[int]:
    return list(map(operator.index, values))
