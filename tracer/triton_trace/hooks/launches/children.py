"""The first launches of a compile, which become its child spans."""

import json
import math
import operator
from collections.abc import Sequence
from typing import Any

from triton_trace import journal
from triton_trace.hooks.compiles import CompileRef
from triton_trace.hooks.launches.meter import Meter, Reading
from triton_trace_proto import ids
from triton_trace_proto.names import common, launches

MOST = 16
WITHIN_NS = 5_000_000_000  # of the first: a child that is minutes late squashes the compile's timeline to a sliver

_LARGEST_ALIGNMENT = 256
_LONGEST_TEXT = 120


class Child:
    def __init__(
        self, ref: CompileRef, grid: list[int], arguments: list[dict[str, object]], start_ns: int, end_ns: int
    ) -> None:
        self.ref, self.grid, self.arguments = ref, grid, arguments
        self.start_ns, self.end_ns = start_ns, end_ns
        self.benchmark = False
        self.index = 0
        self.reading: Reading | None = None

    def set_time(self, reading: Reading, nanoseconds: int) -> None:
        self.reading = reading
        self.end_ns = self.start_ns + nanoseconds

    def span(self, process_id: str) -> journal.Span:
        attributes: dict[str, Any] = {
            common.KIND: common.KIND_LAUNCH,
            common.COMPILE_ID: self.ref.id,
            common.KERNEL_NAME: self.ref.kernel,
            launches.INDEX: self.index,
            launches.GRID: self.grid,
            launches.ARGUMENTS: json.dumps(self.arguments, separators=(",", ":")),
        }
        if self.benchmark:
            attributes[launches.BENCHMARK] = True
        if self.reading:
            attributes[launches.READING] = self.reading
            attributes[launches.GPU_TIME_NS] = self.end_ns - self.start_ns
        return journal.Span(
            name=f"launch {self.ref.kernel}",
            trace_id=self.ref.id,
            span_id=ids.span_id(self.ref.id, "launch", process_id, self.benchmark, self.index),
            parent_id=ids.span_id(self.ref.id),
            start_ns=self.start_ns,
            end_ns=max(self.end_ns, self.start_ns),
            attributes=attributes,
        )


Timing = tuple[Meter, Child | None, Reading, int | None]
"""What became of a launch that was to be timed: its nanoseconds, or None."""


def describe_arguments(names: Sequence[str], values: Sequence[Any]) -> list[dict[str, object]]:
    """Shapes and scalars. It keeps no tensor alive and reads none of their contents."""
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
    except (AttributeError, TypeError, RuntimeError):
        pass
    return described


def sizes(values: Sequence[Any]) -> list[int]:
    return list(map(operator.index, values))
