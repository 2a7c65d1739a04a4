"""Integer expressions over program ids, loop iterations and lanes, with two values each.

The *machine* value is what the GPU computes. The *exact* value is what it would compute if 32-bit arithmetic did not
wrap. Only arithmetic that offsets are made of keeps the two apart. A remainder, a bitwise operation or a shift to the
right starts again from the machine value: that is how hashes and random numbers, which wrap on purpose, become indices.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import intervals
from triton_trace_collector.analysis.code.overflow.intervals import Interval
from triton_trace_proto.code.mlir import Operation

WIDE = 64
UNBOUNDED = 128  # bits of a value that is no register's, such as the number of a loop's iterations
_LARGEST_EXACT = 1 << 128  # only a hash grows further


class OutOfSteps(Exception):
    """The search has used up its `Budget`."""


class Budget:
    """Limits a search's work. It counts steps, not seconds, so that every machine gives the same answer."""

    def __init__(self, steps: int) -> None:
        self.steps = steps

    def spend(self, steps: int) -> None:
        self.steps -= steps
        if self.steps < 0:
            raise OutOfSteps


class Kind(enum.IntEnum):
    """The operator of an expression, or the kind of leaf that it is."""

    CONSTANT = enum.auto()
    VARIABLE = enum.auto()
    UNKNOWN = enum.auto()  # loaded from memory, or computed by an operation that is not modelled
    ADD = enum.auto()
    SUBTRACT = enum.auto()
    MULTIPLY = enum.auto()
    DIVIDE = enum.auto()
    MINIMUM = enum.auto()
    MAXIMUM = enum.auto()
    SELECT = enum.auto()
    CAST = enum.auto()
    ZERO_EXTEND = enum.auto()  # from 32 bits
    REINTERPRET = enum.auto()  # a cast that loses bits on purpose
    UNSIGNED = enum.auto()  # the second operand is the number of bits
    REMAINDER = enum.auto()
    ABSOLUTE = enum.auto()
    POWER_OF_TWO = enum.auto()
    SHIFT_RIGHT = enum.auto()
    AND = enum.auto()
    OR = enum.auto()
    XOR = enum.auto()
    LESS = enum.auto()
    EQUAL = enum.auto()


_MODULAR: dict[Kind, Callable[..., Interval]] = {
    Kind.ADD: intervals.add,
    Kind.SUBTRACT: intervals.subtract,
    Kind.MULTIPLY: intervals.multiply,
    Kind.SELECT: intervals.select,
    Kind.CAST: lambda a: a,
}
_KEEPS_EXACT: dict[Kind, Callable[..., Interval]] = {
    **_MODULAR,
    Kind.DIVIDE: intervals.divide,
    Kind.MINIMUM: intervals.minimum,
    Kind.MAXIMUM: intervals.maximum,
}
_FUNCTIONS: dict[Kind, Callable[..., Interval]] = {
    **_KEEPS_EXACT,
    Kind.ZERO_EXTEND: lambda a: intervals.unsigned(a, 32),
    Kind.REINTERPRET: lambda a: a,
    Kind.UNSIGNED: lambda a, bits: intervals.unsigned(a, bits[0]),
    Kind.REMAINDER: intervals.remainder,
    Kind.ABSOLUTE: intervals.absolute,
    Kind.POWER_OF_TWO: intervals.power_of_two,
    Kind.SHIFT_RIGHT: intervals.shift_right,
    Kind.AND: intervals.bit_and,
    Kind.OR: intervals.bit_or,
    Kind.XOR: intervals.bit_xor,
    Kind.LESS: intervals.less,
    Kind.EQUAL: intervals.equal,
}


class Bounds(NamedTuple):
    """Two ranges of an expression: as the GPU computes it, and as it would be if 32-bit arithmetic did not wrap."""

    machine: Interval
    exact: Interval | None = None  # None if it is sure to equal the machine value


@dataclass(eq=False, slots=True)
class Expression:
    """A node of an integer formula over program ids, loop iterations and lanes. `Builder` makes them."""

    number: int  # higher than its operands'
    kind: Kind
    bits: int
    bounds: Bounds  # over the whole launch, whatever the masks and branches
    operands: tuple[Expression, ...] = ()
    origin: Operation | None = None
    variables: frozenset[Expression] = frozenset()
    is_known: bool = True
    is_modular: bool = True  # the machine value is the exact one modulo 2**32

    @property
    def may_wrap(self) -> bool:
        return self.bounds.exact is not None


def evaluate(kind: Kind, bits: int, operands: Sequence[Bounds], *, is_modular: bool) -> Bounds:
    """Return the bounds of an operator's result, given the bounds of its operands."""
    function = _FUNCTIONS[kind]
    unwrapped = function(*[each.machine for each in operands])
    machine = intervals.wrap(unwrapped, bits)
    if kind is Kind.ZERO_EXTEND:
        return _zero_extended(machine, operands[0].exact, is_modular=is_modular)
    if kind not in _KEEPS_EXACT or bits < 32:
        return Bounds(machine)
    if kind is Kind.SELECT and intervals.is_single(operands[0].machine):
        return operands[1] if operands[0].machine == intervals.TRUE else operands[2]
    if all(each.exact is None for each in operands):
        return Bounds(machine, unwrapped if bits == 32 and unwrapped != machine else None)
    exact = function(*[each.exact or each.machine for each in operands])
    if is_modular and bits == 32 and intervals.wrap(exact, bits) == exact:
        return Bounds(exact)  # a later operation has undone the wrap
    is_same = exact == machine and intervals.is_single(exact)
    return Bounds(machine, None if is_same or max(-exact[0], exact[1]) > _LARGEST_EXACT else exact)


def _zero_extended(machine: Interval, exact: Interval | None, *, is_modular: bool) -> Bounds:
    """Return the bounds of a 32-bit value that is extended as an unsigned number.

    The IR prints large unsigned constants as negative ones, so a negative exact value shows nothing.
    """
    if exact is None or exact[1] < 0 or (is_modular and exact[1] < 1 << 32):
        return Bounds(machine)
    return Bounds(machine, exact if exact[0] >= 0 else intervals.hull(exact, machine))


def in_order(roots: Iterable[Expression], where: Callable[[Expression], bool] = lambda _: True) -> list[Expression]:
    """The roots and all that they are made of, operands first."""
    found = set(filter(where, roots))
    waiting = list(found)
    while waiting:
        for operand in waiting.pop().operands:
            if operand not in found and where(operand):
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda each: each.number)


class Builder:
    """Makes expressions. Equal ones are one object, and one that can have only one value is a constant."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._count = 0
        self._made: dict[object, Expression] = {}

    def constant(self, value: int, bits: int = UNBOUNDED) -> Expression:
        if (value, bits) not in self._made:
            self._made[value, bits] = self._new(Kind.CONSTANT, bits, Bounds(intervals.wrap((value, value), bits)))
        return self._made[value, bits]

    def unknown(self) -> Expression:
        made = self._new(Kind.UNKNOWN, UNBOUNDED, Bounds(intervals.ANYTHING))
        made.is_known = False
        return made

    def variable(self, values: Interval, bits: int) -> Expression:
        if intervals.is_single(values):
            return self.constant(values[0], bits)
        made = self._new(Kind.VARIABLE, bits, Bounds(values))
        made.variables = frozenset([made])
        return made

    def apply(self, kind: Kind, bits: int, *operands: Expression, origin: Operation | None = None) -> Expression:
        """Return the expression for an operator on these operands, simplified where its value is known."""
        if kind is Kind.SELECT and (operands[0].kind is Kind.CONSTANT or operands[1] is operands[2]):
            return operands[2] if operands[0].bounds.machine == intervals.FALSE else operands[1]
        key = (kind, bits, operands, origin)
        if key not in self._made:
            self._made[key] = self._apply(kind, bits, operands, origin)
        return self._made[key]

    def substitute(self, root: Expression, replacements: Mapping[Expression, Expression]) -> Expression:
        """Return `root` with these variables replaced by other expressions."""
        done = dict(replacements)
        for each in in_order([root], lambda each: not each.variables.isdisjoint(replacements)):
            self._budget.spend(1)
            if each.operands:
                operands = (done.get(operand, operand) for operand in each.operands)
                done[each] = self.apply(each.kind, each.bits, *operands, origin=each.origin)
        return done.get(root, root)

    def _apply(self, kind: Kind, bits: int, operands: tuple[Expression, ...], origin: Operation | None) -> Expression:
        is_modular = (kind in _MODULAR or kind is Kind.ZERO_EXTEND) and all(each.is_modular for each in operands)
        bounds = evaluate(kind, bits, [each.bounds for each in operands], is_modular=is_modular)
        if bounds.exact is None and intervals.is_single(bounds.machine):
            return self.constant(bounds.machine[0], bits)
        made = self._new(kind, bits, bounds)
        made.operands, made.origin, made.is_modular = operands, origin, is_modular or bounds.exact is None
        made.variables = made.variables.union(*(each.variables for each in operands))
        made.is_known = all(each.is_known for each in operands)
        self._budget.spend(len(made.variables) // 8)
        return made

    def _new(self, kind: Kind, bits: int, bounds: Bounds) -> Expression:
        self._budget.spend(4)
        self._count += 1
        return Expression(self._count, kind, bits, bounds)
