"""Closed forms for loops: how often one runs, and what a value that it carries is in any iteration."""

from collections.abc import Set
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow.expressions import UNBOUNDED, Builder, Expression, Kind
from triton_trace_proto.code.mlir import Operation


class Increment(NamedTuple):
    """What each iteration adds to a carried value."""

    amount: Expression
    terms: list[Expression]
    operations: list[Operation]  # that add them, last first


def increment(build: Builder, before: Expression, after: Expression, changing: Set[Expression]) -> Increment | None:
    """Return what `after` adds to `before`, or None unless it only adds terms that do not depend on `changing`."""
    amount, terms, operations = build.constant(0), [], []
    while after is not before:
        if after.kind not in (Kind.ADD, Kind.SUBTRACT):
            return None
        rest, term = after.operands
        if after.kind is Kind.ADD and rest.variables.isdisjoint(changing):
            rest, term = term, rest
        if not term.variables.isdisjoint(changing):
            return None
        amount = build.apply(after.kind, UNBOUNDED, amount, term)
        terms.append(term)
        operations += [after.origin] if after.origin else []
        after = rest
    return Increment(amount, terms, operations)


def advanced(
    build: Builder, start: Expression, step: Expression, times: Expression, bits: int, origin: Operation | None = None
) -> Expression:
    """Return the expression `start + times * step`."""
    return build.apply(Kind.ADD, bits, start, build.apply(Kind.MULTIPLY, UNBOUNDED, times, step), origin=origin)


def trip_count(build: Builder, start: Expression, stop: Expression, step: Expression) -> Expression:
    """The length of `range(start, stop, step)`, for a positive step."""
    if step.bounds.machine[0] <= 0:
        return build.unknown()
    distance = build.apply(Kind.SUBTRACT, UNBOUNDED, stop, start)
    rounded = build.apply(Kind.ADD, UNBOUNDED, distance, build.apply(Kind.SUBTRACT, UNBOUNDED, step, build.constant(1)))
    count = build.apply(Kind.MAXIMUM, UNBOUNDED, build.apply(Kind.DIVIDE, UNBOUNDED, rounded, step), build.constant(0))
    return build.apply(Kind.REINTERPRET, UNBOUNDED, count)


def while_trip_count(
    build: Builder,
    condition: Expression,
    counters: dict[Expression, tuple[Expression, Expression]],
    changing: Set[Expression],
) -> Expression | None:
    """Return a loop's number of iterations, or None unless its condition compares a counter with a fixed limit.

    `counters` has the start and the step of each counter.
    """
    is_negated = condition.kind is Kind.XOR and condition.operands[1] is build.constant(1, 1)
    comparison = condition.operands[0] if is_negated else condition
    if comparison.kind is not Kind.LESS:
        return None
    # `not a < b` is `b < a + 1`.
    low, high = reversed(comparison.operands) if is_negated else comparison.operands
    for counter, limit, sign in ((low, high, 1), (high, low, -1)):
        if counter.kind is Kind.CAST and counter.bits > counter.operands[0].bits:
            counter = counter.operands[0]
        if counter in counters and limit.variables.isdisjoint(changing):
            start, step, stop = (
                build.apply(Kind.MULTIPLY, UNBOUNDED, each, build.constant(sign))
                for each in (*counters[counter], limit)
            )
            return trip_count(
                build, start, build.apply(Kind.ADD, UNBOUNDED, stop, build.constant(int(is_negated))), step
            )
    return None
