"""Writes the arguments of a recorded launch: tensors of the same shapes, strides and alignment."""

import re
from collections.abc import Callable
from typing import Any

from triton_trace_collector.bundle.script.values import Code, UnrepeatableError, literal
from triton_trace_collector.model.compiles import Argument
from triton_trace_collector.model.launches import LaunchArgument

TENSOR = """\
    import torch

    def tensor(dtype, shape, strides, alignment):
        # Contents were not recorded. Integers are 0, which is safe as an index.
        dtype = getattr(torch, dtype)
        count = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides)) if all(shape) else 0
        fill = torch.randn if dtype.is_floating_point else torch.zeros
        storage = fill(count + 512, device=device).to(dtype)
        start = (alignment - storage.data_ptr()) % 512 // storage.element_size()
        return storage.as_strided(shape, strides, start)
"""
_DESCRIPTOR = re.compile(r"tensordesc<\w+\[([\d, ]+)\]>")
_TORCH_DTYPE = re.compile(r"bool|u?int\d+|b?float\d\w*")


def nested(values: dict[str, Any]) -> dict[str, Any]:
    """Rebuild tuple arguments from their elements, which are recorded under names such as `name[0][1]`."""
    groups: dict[str, dict[str, Any]] = {}
    for name, value in values.items():
        head, rest = re.fullmatch(r"(\[\d+\]|[^\[]*)(.*)", name, re.DOTALL).groups()  # type: ignore[union-attr]
        groups.setdefault(head, {})[rest if head else ""] = value
    return {head: group[""] if "" in group else tuple(nested(group).values()) for head, group in groups.items()}


def launch_values(
    arguments: list[Argument], seen: list[LaunchArgument], value: Callable[[str], Code]
) -> dict[str, Any]:
    """Return the value of each parameter of a recorded launch, in order, as literals or code."""
    by_name = {argument.name: argument for argument in seen}
    values: dict[str, Any] = {}
    for argument in arguments:
        if argument.type == "constexpr":
            values[argument.name] = value(str(argument.value))
        elif argument.name in by_name:
            values[argument.name] = _runtime_value(argument, by_name[argument.name])
        else:
            raise UnrepeatableError(f"the argument {argument.name!r} of the launch was not recorded")
    return nested(values)


def _runtime_value(argument: Argument, seen: LaunchArgument) -> Any:
    if seen.dtype is None and isinstance(seen.value, (int, float)):
        return seen.value
    if seen.value in ("inf", "-inf", "nan"):
        return float(seen.value)
    if seen.shape is None or seen.strides is None or not _TORCH_DTYPE.fullmatch(seen.dtype or ""):
        raise UnrepeatableError(f"the argument {argument.name!r} of the launch was no tensor or number")
    tensor = (
        f"tensor({seen.dtype!r}, {literal(seen.shape)}, {literal(seen.strides)}, alignment={seen.alignment or 256})"
    )
    if descriptor := _DESCRIPTOR.fullmatch(argument.type):
        block = [int(size) for size in re.findall(r"\d+", descriptor[1])]
        return Code(f"triton.tools.tensor_descriptor.TensorDescriptor.from_tensor({tensor}, {block})")
    if not argument.type.startswith("*"):
        raise UnrepeatableError(f"the argument {argument.name!r} has a type that a script cannot make")
    return Code(tensor)
