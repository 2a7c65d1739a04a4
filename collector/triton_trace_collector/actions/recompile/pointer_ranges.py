"""Decides which pointers a launch on an AMD GPU would mark as within 2 GB, which lets them use buffer operations."""

import re
from collections.abc import Sequence

from triton_trace_collector.model.launches import Launch, LaunchArgument

ATTRIBUTE = ["tt.pointer_range", 32]
_LIMIT_BYTES = 2**31 - 1
# The release of torch from which Inductor is known to mark its own kernels' pointers.
_INDUCTOR_MARKS_FROM = (2, 13)


def within_2gb(pointers: Sequence[str], launches: Sequence[Launch]) -> tuple[list[str], str | None]:
    """Return those of the pointers that were small in every recorded launch, and a note on what that assumes."""
    sizes: dict[str, set[bool]] = {name: set() for name in pointers}
    for argument in (argument for launch in launches for argument in launch.arguments):
        if argument.name in sizes and (is_large := _is_large(argument)) is not None:
            sizes[argument.name].add(is_large)
    note = None
    if not all(sizes.values()):
        note = "No launch recorded its tensors' sizes, so they are taken to be within 2 GB, on which AMD specializes."
    elif any(len(seen) > 1 for seen in sizes.values()):
        note = "It was launched with tensors below and above 2 GB. AMD compiles both; this is the one for the larger."
    return [name for name, seen in sizes.items() if True not in seen], note


def inductor_marks(kernel: str, text: str, torch_version: str | None) -> bool:
    """Return whether Inductor would mark this kernel's pointers: not in a user's kernel, nor with atomic adds."""
    release = tuple(map(int, re.findall(r"\d{1,4}", torch_version or "")[:2]))
    return release >= _INDUCTOR_MARKS_FROM and kernel.startswith("triton_") and "tl.atomic_add(" not in text


def _is_large(argument: LaunchArgument) -> bool | None:
    """AMD looks at the size of the tensor's storage. Release 0.1 recorded only the view, which is a lower bound."""
    if argument.over_2gb:
        return True
    if argument.shape is None or argument.strides is None:
        return None
    bits = re.search(r"\d+", argument.dtype or "")
    elements = 1 + sum((size - 1) * abs(stride) for size, stride in zip(argument.shape, argument.strides, strict=False))
    return elements * max(int(bits[0]) // 8 if bits else 1, 1) > _LIMIT_BYTES
