"""Finds the strides, offsets and bounds that a kernel computes from its arguments, such as `H * D` or `n + 1`.

Triton knows of each argument whether it is a multiple of 16, but little about what is computed from them.
"""

from collections.abc import Sequence
from typing import NamedTuple

from triton_trace_proto.code.graph import Value
from triton_trace_proto.code.symptoms.axis_info import CASTS, RESHAPES
from triton_trace_proto.code.symptoms.values import Ttir, constant, inputs, made_by, sources

# The operations that are followed, each with the name that it has in a kernel.
OPERATORS = {
    "arith.addi": "+",
    "arith.subi": "-",
    "arith.muli": "*",
    "arith.andi": "&",
    "arith.shli": "<<",
    **dict.fromkeys(("arith.shrsi", "arith.shrui"), ">>"),
    **dict.fromkeys(("arith.divsi", "arith.divui"), "//"),
    **dict.fromkeys(("arith.remsi", "arith.remui"), "%"),
    **dict.fromkeys(("arith.minsi", "arith.minui"), "min"),
    **dict.fromkeys(("arith.maxsi", "arith.maxui"), "max"),
}
GRID_SIZE = "tt.get_num_programs"
_MAX_OPERATIONS = 12  # A longer expression would not fit in a sentence.


class Leaf(NamedTuple):
    """A parameter or a number. A size of the grid is neither."""

    parameter: int | None
    constant: int | None

    @classmethod
    def of(cls, value: Value) -> "Leaf":
        return cls(value.parameter, constant(value))


class Computed(NamedTuple):
    """An expression of the kernel's arguments and grid. It is the product of its factors, and may have only one."""

    result: Value  # the expression itself, or its product with an index, as in `row * H * D`
    factors: tuple[Value, ...]
    multiplies_index: bool

    @property
    def leaves(self) -> list[Leaf]:
        return [Leaf.of(each) for each in sources(self.factors, lambda _: False) if not inputs(each)]

    @property
    def parameters(self) -> list[int]:
        return [each.parameter for each in self.leaves if each.parameter is not None]


def find_computed(ttir: Ttir, values: Sequence[Value]) -> list[Computed]:
    """Return the largest such expressions among these values, which are in the order of `sources`."""
    sizes: dict[Value, int] = {}  # of the expressions, in operations
    for value in values:
        is_argument = value.parameter is not None and not ttir.type_of(value).is_pointer
        if is_argument or constant(value) is not None or made_by(value) == GRID_SIZE:
            sizes[value] = 0
        elif _is_scalar_operation(ttir, value) and all(operand(each) in sizes for each in inputs(value)):
            sizes[value] = 1 + sum(sizes[operand(each)] for each in inputs(value))
    varying = [each for each in values if each not in sizes and operand(each) is each]
    used = [operand(each) for user in varying for each in inputs(user) if made_by(user) != "arith.muli"]
    found = []
    for value in dict.fromkeys(used):
        every = _factors(value)
        factors = tuple(each for each in every if each in sizes)
        result = factors[0] if len(factors) == 1 else value
        if 0 < len(factors) - 1 + sum(sizes[each] for each in factors) <= _MAX_OPERATIONS:
            found.append(Computed(result, factors, multiplies_index=len(factors) < len(every)))
    return [each for each in dict.fromkeys(found) if each.parameters]


def operand(value: Value) -> Value:
    """Return a value as it was before it was cast or spread over a tensor."""
    while made_by(value) in CASTS + RESHAPES and inputs(value):
        value = inputs(value)[0]
    return value


def _is_scalar_operation(ttir: Ttir, value: Value) -> bool:
    return made_by(value) in OPERATORS and len(inputs(value)) == 2 and not ttir.type_of(value).shape


def _factors(value: Value) -> list[Value]:
    """Return the factors of a product, from left to right, or none if there are too many."""
    factors: list[Value] = []
    waiting = [value]
    while waiting:
        if len(factors) + len(waiting) > _MAX_OPERATIONS:
            return []
        if made_by(each := operand(waiting.pop())) == "arith.muli":
            waiting += reversed(inputs(each))
        else:
            factors.append(each)
    return factors
