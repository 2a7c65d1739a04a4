"""Search for a witness: a program id, loop iterations and a lane at which an access executes with a wrapped offset.

The search halves ranges of the variables, and drops those in which intervals show that nothing wraps or executes.
A witness is always one point at which the offset and every condition were computed.
"""

from collections.abc import Sequence
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import intervals
from triton_trace_collector.analysis.code.overflow.accesses import Access
from triton_trace_collector.analysis.code.overflow.expressions import (
    Bounds,
    Budget,
    Expression,
    Kind,
    evaluate,
    in_order,
)
from triton_trace_collector.analysis.code.overflow.intervals import Interval

Point = dict[Expression, int]
Box = dict[Expression, Interval]

_FAR = 1 << 31
_RANGES_PER_SEARCH = 600


class _Evaluation(NamedTuple):
    bounds: dict[Expression, Bounds]
    unsettled: list[Expression]  # comparisons, or their operands, that go both ways in the box


class Search:
    """Searches one access for witnesses.

    Only the constructor raises OutOfSteps. Later it sets `gave_up` instead, so that no witness is lost.
    """

    def __init__(self, access: Access, budget: Budget) -> None:
        self.access, self._budget = access, budget
        self._order = in_order([access.offset, *access.conditions])
        budget.spend(len(self._order))
        self._whole = {each: each.bounds.machine for each in self._order if each.kind is Kind.VARIABLE}
        self._comparisons = [each for each in self._order if each.kind in (Kind.LESS, Kind.EQUAL)]
        self._required = _required_values(access.conditions)
        self.gave_up = False  # on some range, which may hold a witness

    def find(self, limits: Box | None = None) -> Point | None:
        """Return a witness whose variables are within `limits`, or None if none is found."""
        waiting = [{each: (limits or {}).get(each, whole) for each, whole in self._whole.items()}]
        for _ in range(_RANGES_PER_SEARCH):
            if not waiting or self._budget.steps <= 0:
                break
            box = waiting.pop()
            evaluation = self._evaluate(box)
            if evaluation is None or not self._may_go_astray(evaluation.bounds):
                continue
            corner = {each: high for each, (_, high) in box.items()}
            if self._is_witness(corner):
                return corner
            if variable := _variable_to_halve(box, evaluation.unsettled):
                low, high = box[variable]
                middle = (low + high) // 2
                waiting += [box | {variable: (low, middle)}, box | {variable: (middle + 1, high)}]
        self.gave_up |= bool(waiting)
        return None

    def finds_before(self, variables: Sequence[Expression], values: Sequence[int]) -> bool:
        """Whether there is a witness in which these variables are lower. The first counts most."""
        fixed: Box = {}
        for variable, value in zip(variables, values, strict=True):
            if value and self.find(fixed | {variable: (0, value - 1)}) is not None:
                return True
            fixed[variable] = (value, value)
        return False

    def lowest(self, witness: Point, variables: Sequence[Expression], limits: Box | None = None) -> Point:
        """The witness in which these variables are lowest. The first counts most."""
        fixed = dict(limits or {})
        for variable in filter(witness.__contains__, variables):
            low = 0
            while low < witness[variable]:
                middle = (low + witness[variable] - 1) // 2
                if lower := self.find(fixed | {variable: (low, middle)}):
                    witness = lower
                else:
                    low = middle + 1
            fixed[variable] = (low, low)
        return witness

    def first_wrap(self, witness: Point) -> tuple[Expression, int]:
        """The operation on the way to the offset whose operands are right and whose result is not, and that result."""
        bounds = self._at(witness)
        wrong, lowest = self.access.offset, -_FAR
        while True:
            lowest = 0 if wrong.kind is Kind.ZERO_EXTEND else lowest
            operands = wrong.operands
            if wrong.kind is Kind.SELECT:
                operands = (operands[1 if bounds[operands[0]].machine == intervals.TRUE else 2],)
            differing = [(each, exact[0]) for each in operands if (exact := bounds[each].exact)]
            causes = [each for each, exact in differing if lowest or not 0 <= exact < 1 << 32]
            if not causes:
                return wrong, (bounds[wrong].exact or bounds[wrong].machine)[0]
            wrong = causes[0]

    def _evaluate(self, box: Box) -> _Evaluation | None:
        """The values wherever in the box the conditions hold. None if they hold nowhere."""
        self._budget.steps -= len(self._order)
        bounds: dict[Expression, Bounds] = {}
        unsettled = []
        for each in self._order:
            if each.operands and each.variables:
                operands = [bounds[operand] for operand in each.operands]
                value = evaluate(each.kind, each.bits, operands, is_modular=each.is_modular)
            else:
                value = Bounds(box[each]) if each in box else each.bounds
            if each in self._required:
                low, high = intervals.intersection(value.machine, self._required[each])
                if low > high:
                    return None
                if (low, high) != value.machine:
                    value = Bounds((low, high), value.exact)
                    unsettled.append(each)
            bounds[each] = value
        unsettled += [each for each in self._comparisons if bounds[each].machine == intervals.EITHER]
        return _Evaluation(bounds, unsettled)

    def _at(self, point: Point) -> dict[Expression, Bounds]:
        """Return the value of each expression at one point, or nothing unless the conditions surely hold there."""
        evaluation = self._evaluate({each: (value, value) for each, value in point.items()})
        return evaluation.bounds if evaluation and not evaluation.unsettled else {}

    def _may_go_astray(self, bounds: dict[Expression, Bounds]) -> bool:
        """Return whether a wrap may make the offset negative, or put it at least 2**31 away from the exact one.

        An offset that stays near the exact one and in front of its pointer may be a hash, scaled or clamped.
        """
        machine, exact = bounds[self.access.offset]
        return exact is not None and (
            machine[0] < 0 or intervals.absolute(intervals.subtract(exact, machine))[1] >= _FAR
        )

    def _is_witness(self, point: Point) -> bool:
        bounds = self._at(point)
        # A division by 0 leaves a range of values even at one point.
        is_defined = all(intervals.is_single(each.machine) for each in bounds.values())
        return bool(bounds) and is_defined and self._may_go_astray(bounds)


def _required_values(conditions: list[Expression]) -> Box:
    """What the conditions demand of their parts: under `row < 100`, the expression `row` is at most 99."""
    required: Box = {}
    waiting = [(each, intervals.TRUE) for each in conditions]
    while waiting:
        part, values = waiting.pop()
        before = required.get(part)
        required[part] = intervals.intersection(values, before or values)
        if before or part.bits != 1 or len(part.operands) != 2:
            continue
        a, b = part.operands
        if (part.kind, values) in ((Kind.AND, intervals.TRUE), (Kind.OR, intervals.FALSE)):
            waiting += [(a, values), (b, values)]
        elif part.kind is Kind.XOR and b.bounds.machine == intervals.TRUE and intervals.is_single(values):
            waiting.append((a, intervals.subtract(intervals.TRUE, values)))
        elif part.kind is Kind.LESS and 1 not in (a.bits, b.bits) and intervals.is_single(values):
            low, high, gap = (a, b, 1) if values == intervals.TRUE else (b, a, 0)
            waiting.append((low, (low.bounds.machine[0], high.bounds.machine[1] - gap)))
            waiting.append((high, (low.bounds.machine[0] + gap, high.bounds.machine[1])))
    return required


def _variable_to_halve(box: Box, unsettled: list[Expression]) -> Expression | None:
    """Choose the variable whose range to split next, or None if the box is one point.

    Settles first the comparison that has the fewest cases, such as a mask over lanes alone.
    """

    def width(variable: Expression) -> tuple[int, int]:
        return box[variable][1] - box[variable][0], variable.number

    widest = [max(each.variables, key=width) for each in unsettled if each.variables]
    candidates = [each for each in widest if width(each)[0]]
    chosen = min(candidates, key=width) if candidates else max(box, key=width, default=None)
    return chosen if chosen and width(chosen)[0] else None
