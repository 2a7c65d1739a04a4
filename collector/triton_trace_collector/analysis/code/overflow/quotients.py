"""Follow integers through floating point, as in `tl.ceil(n / BLOCK).to(tl.int32)`, as long as nothing is rounded."""

import re
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow.expressions import UNBOUNDED, Builder, Expression, Kind
from triton_trace_proto.code.mlir import Operation

OPERATIONS = ("arith.sitofp", "arith.divf", "math.floor", "math.ceil", "arith.fptosi")
_LARGEST_EXACT = 1 << 24  # in float32
_WHOLE_FLOAT32 = re.compile(r"(\d\.\d{1,12}e\+0\d) : f32")


class _Quotient(NamedTuple):
    numerator: Expression
    shift: int = 0  # the denominator is 2 to this power


class Quotients:
    """Tracks float32 scalars that are an integer divided by a power of two. To all other code they are unknown."""

    def __init__(self, build: Builder) -> None:
        self._build = build
        self._known: dict[Expression, _Quotient] = {}

    def constant(self, operation: Operation) -> list[Expression]:
        """Return the result of a float32 constant if it is a whole number, and otherwise nothing."""
        number = _WHOLE_FLOAT32.fullmatch(operation.text)
        if number is None or not float(number[1]).is_integer():
            return []
        return self._remember(self._build.constant(int(float(number[1]))))

    def results(self, operation: Operation, operands: list[Expression]) -> list[Expression]:
        """Return the results of one of OPERATIONS, or nothing if they cannot be followed exactly."""
        build, known = self._build, [self._known[each] for each in operands if each in self._known]
        match operation.name, known:
            case "arith.sitofp", _ if operation.result_types[0].text == "f32" and operands[0].bits > 1:
                return self._remember(operands[0])
            case "arith.divf", [(numerator, 0), (divisor, 0)] if divisor.kind is Kind.CONSTANT:
                value = divisor.bounds.machine[0]
                return self._remember(numerator, value.bit_length() - 1) if value > 0 and value.bit_count() == 1 else []
            case "math.floor" | "math.ceil", [(numerator, shift)]:
                if operation.name == "math.ceil":
                    numerator = build.apply(Kind.ADD, UNBOUNDED, numerator, build.constant((1 << shift) - 1))
                return self._remember(build.apply(Kind.SHIFT_RIGHT, UNBOUNDED, numerator, build.constant(shift)))
            case "arith.fptosi", [(numerator, shift)] if (bits := operation.result_types[0].integer_bits or 0) >= 32:
                return [build.apply(Kind.DIVIDE, bits, numerator, build.constant(1 << shift))]
        return []

    def _remember(self, numerator: Expression, shift: int = 0) -> list[Expression]:
        """Return a new unknown that stands for `numerator / 2**shift`, or nothing if float32 may round it."""
        low, high = numerator.bounds.machine
        if numerator.may_wrap or max(-low, high) > _LARGEST_EXACT:
            return []
        value = self._build.unknown()
        self._known[value] = _Quotient(numerator, shift)
        return [value]
