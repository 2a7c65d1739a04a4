"""Integer arithmetic on intervals. Each result holds every possible value, and is exact for single values."""

import operator
from collections.abc import Callable

Interval = tuple[int, int]  # both ends included

ANYTHING: Interval = (-(1 << 64), 1 << 64)
FALSE: Interval = (0, 0)
TRUE: Interval = (1, 1)
EITHER: Interval = (0, 1)


def is_single(a: Interval) -> bool:
    return a[0] == a[1]


def hull(a: Interval, b: Interval) -> Interval:
    """Return the smallest interval that contains both."""
    return min(a[0], b[0]), max(a[1], b[1])


def intersection(a: Interval, b: Interval) -> Interval:
    """Return the values that are in both. If there are none, the ends are in the wrong order."""
    return max(a[0], b[0]), min(a[1], b[1])


def wrap(a: Interval, bits: int) -> Interval:
    """Wrap values into a register of this many bits: as signed numbers, or as 0 or 1 if it has one bit."""
    return _wrap_from(0 if bits == 1 else -(1 << bits - 1), a, bits)


def unsigned(a: Interval, bits: int) -> Interval:
    """Wrap values into the unsigned numbers of this many bits."""
    return _wrap_from(0, a, bits)


def _wrap_from(lowest: int, a: Interval, bits: int) -> Interval:
    turns = (a[0] - lowest) >> bits
    if turns != (a[1] - lowest) >> bits:
        return lowest, lowest + (1 << bits) - 1
    return (a[0] - (turns << bits), a[1] - (turns << bits)) if turns else a


def add(a: Interval, b: Interval) -> Interval:
    return a[0] + b[0], a[1] + b[1]


def subtract(a: Interval, b: Interval) -> Interval:
    return a[0] - b[1], a[1] - b[0]


def multiply(a: Interval, b: Interval) -> Interval:
    return (a[0] * b[0], a[1] * b[1]) if a[0] >= 0 and b[0] >= 0 else _corners(operator.mul, a, b)


def divide(a: Interval, b: Interval) -> Interval:
    """Divide, rounding toward zero as the GPU does."""
    if b[0] <= 0 <= b[1]:
        return ANYTHING
    return _corners(lambda x, y: x // y if (x < 0) == (y < 0) else -(-x // y), a, b)


def remainder(a: Interval, b: Interval) -> Interval:
    """Return the remainder of `divide`, which has the sign of `a`."""
    if b[0] <= 0 <= b[1]:
        return ANYTHING
    if is_single(b) and is_single(quotient := divide(a, b)):
        return subtract(a, multiply(quotient, b))
    largest = max(-b[0], b[1]) - 1
    return max(min(a[0], 0), -largest), min(max(a[1], 0), largest)


def minimum(a: Interval, b: Interval) -> Interval:
    return min(a[0], b[0]), min(a[1], b[1])


def maximum(a: Interval, b: Interval) -> Interval:
    return max(a[0], b[0]), max(a[1], b[1])


def absolute(a: Interval) -> Interval:
    return max(a[0], -a[1], 0), max(-a[0], a[1])


def power_of_two(a: Interval) -> Interval:
    return (1 << a[0], 1 << a[1]) if a[0] >= 0 and a[1] < 64 else ANYTHING


def shift_right(a: Interval, b: Interval) -> Interval:
    return _corners(operator.rshift, a, b) if b[0] >= 0 and b[1] < 64 else ANYTHING


def bit_and(a: Interval, b: Interval) -> Interval:
    if is_single(a) and is_single(b):
        return a[0] & b[0], a[0] & b[0]
    limits = [high for low, high in (a, b) if low >= 0]
    return (0, min(limits)) if limits else ANYTHING


def bit_or(a: Interval, b: Interval) -> Interval:
    if is_single(a) and is_single(b):
        return a[0] | b[0], a[0] | b[0]
    return (max(a[0], b[0]), _all_ones(a, b)) if a[0] >= 0 and b[0] >= 0 else ANYTHING


def bit_xor(a: Interval, b: Interval) -> Interval:
    if is_single(a) and is_single(b):
        return a[0] ^ b[0], a[0] ^ b[0]
    return (0, _all_ones(a, b)) if a[0] >= 0 and b[0] >= 0 else ANYTHING


def less(a: Interval, b: Interval) -> Interval:
    return TRUE if a[1] < b[0] else FALSE if a[0] >= b[1] else EITHER


def equal(a: Interval, b: Interval) -> Interval:
    return FALSE if a[1] < b[0] or b[1] < a[0] else TRUE if is_single(a) and is_single(b) else EITHER


def select(condition: Interval, a: Interval, b: Interval) -> Interval:
    return a if condition == TRUE else b if condition == FALSE else hull(a, b)


def _corners(function: Callable[[int, int], int], a: Interval, b: Interval) -> Interval:
    """Return the range of a function's results at the ends of both intervals."""
    values = [function(x, y) for x in a for y in b]
    return min(values), max(values)


def _all_ones(a: Interval, b: Interval) -> int:
    """Return the smallest number of the form 2**n - 1 that no value of either interval exceeds."""
    return (1 << max(a[1], b[1]).bit_length()) - 1
