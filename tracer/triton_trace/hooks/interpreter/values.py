"""Counts the NaNs and infinities that each source line makes, loads or stores. No other value is kept."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from triton_trace.hooks.interpreter import places
from triton_trace.recording.callers import CallSite

REDUCTION, SCAN = "reduction", "scan"
_ACROSS_LANES = (REDUCTION, SCAN, "dot")
_ON_BITS = {"add": np.add, "subtract": np.subtract, "multiply": np.multiply}

# The interpreter holds these types as integers. Without the sign, what is above the first number is NaN, and what
# equals the second is infinite.
_LIMITS = {"bf16": (0x7F80, 0x7F80), "fp8e5": (0x7C, 0x7C), "fp8e4nv": (0x7E, None)}
_NAN_IS_NEGATIVE_ZERO = ("fp8e4b8", "fp8e5b16")


def _nan_and_inf_lanes(handle: Any) -> tuple[Any, Any] | None:
    """Which lanes are NaN and which are infinite, or None if all are finite."""
    data = np.asarray(handle.data)
    if data.dtype.kind == "f":
        return None if np.isfinite(data).all() else (np.isnan(data), np.isinf(data))
    name = getattr(handle.dtype.scalar, "name", None)
    if name in _LIMITS:
        largest, infinity = _LIMITS[name]
        magnitude = data & ((1 << handle.dtype.scalar.primitive_bitwidth - 1) - 1)
        nan, infinite = magnitude > largest, magnitude == infinity if infinity else np.zeros(data.shape, bool)
    elif name in _NAN_IS_NEGATIVE_ZERO:
        nan, infinite = data == 0x80, np.zeros(data.shape, bool)
    else:
        return None
    return (nan, infinite) if nan.any() or infinite.any() else None


def _handles(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple | list):
            yield from _handles(value)
        elif type(handle := getattr(value, "handle", value)).__name__ == "TensorHandle":
            yield handle


class NonFiniteValues:
    def __init__(self) -> None:
        self.program: tuple[int, ...] = (0, 0, 0)
        self._findings: dict[tuple[CallSite, str], dict[str, Any]] = {}

    def check_result(self, operation: str, operands: tuple[Any, ...], results: Any) -> None:
        for result in _handles([results]):
            if operation in _ON_BITS and result.data.dtype.kind == "u":
                self._check_integer_arithmetic(operation, operands, result)
            if (classes := _nan_and_inf_lanes(result)) is None:
                continue
            nan, infinite = classes
            had_nan: Any = np.False_
            had_infinity: Any = np.False_
            for operand in filter(None, map(_nan_and_inf_lanes, _handles(operands))):
                across = operation in _ACROSS_LANES
                had_nan = had_nan | (operand[0].any() if across else operand[0])
                had_infinity = had_infinity | (operand[1].any() if across else operand[1])
            fresh = ~(had_nan | had_infinity)
            self._count_non_finite("made", operation, result, nan & fresh, infinite & fresh)
            self._count_non_finite("from_infinity", operation, result, nan & had_infinity & ~had_nan, np.False_)

    def check_transfer(self, kind: str, handle: Any, mask: Any) -> None:
        """Counts the non-finite lanes of a load or store. Masked lanes are left out: `other` may well be -inf."""
        if (classes := _nan_and_inf_lanes(handle)) is not None:
            live = np.asarray(mask.data, dtype=bool)
            self._count_non_finite(kind, None, handle, classes[0] & live, classes[1] & live)

    def _check_integer_arithmetic(self, operation: str, operands: tuple[Any, ...], result: Any) -> None:
        """Notes where the interpreter computed on the integers that hold a bfloat16, which gives wrong results."""
        left, right = (np.atleast_1d(operand.data) for operand in operands[:2])
        matters = left.dtype.kind == "u" and left.any() and right.any()  # with zero, both ways agree
        if matters and (_ON_BITS[operation](left, right) == result.data).all():
            self._count("bit_patterns", operation, result, None, result.data.size)

    def _count_non_finite(self, kind: str, operation: str | None, handle: Any, nan: Any, infinite: Any) -> None:
        if lanes := int(np.count_nonzero(nan)) + int(np.count_nonzero(infinite)):
            self._count(kind, operation, handle, "nan" if nan.any() else "inf", lanes)

    def _count(self, kind: str, operation: str | None, handle: Any, value: str | None, lanes: int) -> None:
        first = {"value": value, "operation": operation, "dtype": str(handle.dtype.scalar), "program": self.program}
        self._findings.setdefault((places.current(), kind), {**first, "lanes": 0})["lanes"] += lanes

    def describe(self) -> list[dict[str, object]]:
        return [{**places.describe(place), "kind": kind, **found} for (place, kind), found in self._findings.items()]
