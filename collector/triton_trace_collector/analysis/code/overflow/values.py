"""Turn TTIR operations that only compute into expressions.

A tensor is one expression, in which a variable stands for the index along each axis. A pointer is the sum of the known
offsets that were added to it: its base, and offsets that were loaded from memory, are the same with and without a wrap.
"""

import math
import re
from collections.abc import Collection, Sequence

from triton_trace_collector.analysis.code.overflow import quotients
from triton_trace_collector.analysis.code.overflow.expressions import UNBOUNDED, WIDE, Builder, Expression, Kind
from triton_trace_proto.code.mlir import Operation, Type

_ARITHMETIC = {
    "arith.addi": Kind.ADD,
    "arith.subi": Kind.SUBTRACT,
    "arith.muli": Kind.MULTIPLY,
    "arith.divsi": Kind.DIVIDE,
    "arith.remsi": Kind.REMAINDER,
    "arith.minsi": Kind.MINIMUM,
    "arith.maxsi": Kind.MAXIMUM,
    "arith.shrsi": Kind.SHIFT_RIGHT,
    "arith.andi": Kind.AND,
    "arith.ori": Kind.OR,
    "arith.xori": Kind.XOR,
    "math.absi": Kind.ABSOLUTE,
}
_UNSIGNED_ARITHMETIC = {
    "arith.divui": Kind.DIVIDE,
    "arith.remui": Kind.REMAINDER,
    "arith.minui": Kind.MINIMUM,
    "arith.maxui": Kind.MAXIMUM,
    "arith.shrui": Kind.SHIFT_RIGHT,
}
_AXES = ("x", "y", "z")
_CONSTANT = re.compile(r"(?:dense<)?(-?\d{1,20}|true|false)>?(?: |$)")
_MAX_TERMS = 64


class Values:
    """Makes the expressions for the results of operations, in one launch.

    `widened` holds operations to compute in 64 bits, as a cast in the source would make them. With `whole_offsets`, a
    pointer is unknown once anything unknown is added to it.
    """

    def __init__(
        self, build: Builder, grid: Sequence[int], widened: Collection[Operation], whole_offsets: bool
    ) -> None:
        self._build, self._grid, self._widened, self._whole_offsets = build, grid, widened, whole_offsets
        self.program_ids = [build.variable((0, size - 1), 32) for size in grid]
        self._lanes: dict[tuple[int, int], Expression] = {}
        self._quotients = quotients.Quotients(build)
        self._zero = build.constant(0, WIDE)

    def lanes(self, shape: Sequence[int]) -> list[Expression]:
        """Return the variable for the index along each axis of a tensor of this shape."""
        for axis, size in enumerate(shape):
            if (axis, size) not in self._lanes:
                self._lanes[axis, size] = self._build.variable((0, size - 1), 32)
        return [self._lanes[key] for key in enumerate(shape)]

    def negate(self, condition: Expression) -> Expression:
        return self._build.apply(Kind.XOR, 1, condition, self._build.constant(1, 1))

    def unsigned(self, value: Expression, bits: int) -> Expression:
        return self._build.apply(Kind.UNSIGNED, UNBOUNDED, value, self._build.constant(bits))

    def offset(self, pointer: Expression, offset: Expression) -> Expression:
        """Return a pointer's offset after adding the known terms of `offset` to it."""
        if self._whole_offsets:
            return self._build.apply(Kind.ADD, WIDE, pointer, offset)
        total = pointer if pointer.is_known else self._zero
        terms = [offset]
        for _ in range(_MAX_TERMS):
            if not terms:
                break
            term = terms.pop()
            if term.is_known:
                total = self._build.apply(Kind.ADD, WIDE, total, term)
            elif term.kind is Kind.ADD and term.bits == WIDE:
                terms += term.operands
        return total

    def bits(self, operation: Operation, declared: int, operands: Sequence[Expression]) -> int:
        """Return the width that an operation computes in. Triton uses 64 bits once either operand has them."""
        is_wide = operation in self._widened or any(each.bits == WIDE and each.is_known for each in operands)
        return WIDE if declared == 32 and is_wide else declared

    def results(self, operation: Operation, operands: list[Expression]) -> list[Expression]:
        """Return the expressions of an operation's results, or nothing if the operation is not modelled."""
        build, name = self._build, operation.name
        match name:
            case "tt.splat" | "tt.unsplat" | "tt.broadcast":
                return operands
            case "tt.addptr":
                return [self.offset(*operands)]
            case "tt.int_to_ptr":
                return [self.offset(self._zero, *operands)]
            case "tt.bitcast" if operation.types[0].is_pointer:
                return operands
            case "tt.get_program_id":
                return [self.program_ids[_AXES.index(operation.text[:1])]]
            case "tt.get_num_programs":
                return [build.constant(self._grid[_AXES.index(operation.text[:1])], 32)]
            case "tt.make_range":
                start = build.constant(operation.integers("start")[0], 32)
                return [build.apply(Kind.ADD, 32, start, *self.lanes(operation.types[0].shape))]
            case "tt.expand_dims" | "tt.trans" | "tt.reshape" | "tt.split" | "tt.join":
                return self._rearrange(operation, operands) if all(each.is_known for each in operands) else []
            case "arith.constant" if constant := _CONSTANT.match(operation.text):
                bits = operation.types[0].integer_bits if operation.types else 1
                value = {"true": "1", "false": "0"}.get(constant[1], constant[1])
                return [build.constant(int(value), bits)] if bits else []
            case "arith.constant":
                return self._quotients.constant(operation)
            case _ if name in quotients.OPERATIONS:
                return self._quotients.results(operation, operands)
            case "arith.select" if operation.types[-1].is_pointer or operation.types[-1].integer_bits:
                return [self.select(*operands)]
            case "arith.cmpi":
                return self._compare(operation, *operands)
            case "arith.extsi" | "arith.extui" | "arith.trunci":
                return self._cast(operation, *operands)
            case _ if name in _ARITHMETIC or name in _UNSIGNED_ARITHMETIC or name == "arith.shli":
                return self._arithmetic(operation, operands)
        return []

    def select(self, condition: Expression, a: Expression, b: Expression) -> Expression:
        return self._build.apply(Kind.SELECT, max(a.bits, b.bits), condition, a, b)

    def _arithmetic(self, operation: Operation, operands: list[Expression]) -> list[Expression]:
        declared, name = operation.types[0].integer_bits, operation.name
        if not declared or (declared == 1 and _ARITHMETIC.get(name) not in (Kind.AND, Kind.OR, Kind.XOR)):
            return []
        bits = self.bits(operation, declared, operands)
        if name == "arith.shli":
            kind, operands = Kind.MULTIPLY, [operands[0], self._build.apply(Kind.POWER_OF_TWO, UNBOUNDED, operands[1])]
        elif name in _UNSIGNED_ARITHMETIC:
            operands = [self.unsigned(each, bits) for each in operands]
            result = self._build.apply(_UNSIGNED_ARITHMETIC[name], UNBOUNDED, *operands)
            return [self._build.apply(Kind.REINTERPRET, bits, result)]
        else:
            kind = _ARITHMETIC[name]
        return [self._build.apply(kind, bits, *operands, origin=operation)]

    def _compare(self, operation: Operation, a: Expression, b: Expression) -> list[Expression]:
        predicate, declared = operation.text.partition(",")[0], operation.types[0].integer_bits
        if not declared or (declared == 1 and predicate.startswith("s")):
            return []
        if predicate.startswith("u"):
            a, b = (self.unsigned(each, self.bits(operation, declared, [a, b])) for each in (a, b))
        if predicate in ("eq", "ne"):
            result = self._build.apply(Kind.EQUAL, 1, a, b)
        else:
            result = self._build.apply(
                Kind.LESS, 1, *{"lt": (a, b), "ge": (a, b), "gt": (b, a), "le": (b, a)}[predicate[1:]]
            )
        return [self.negate(result) if predicate.endswith("e") else result]

    def _cast(self, operation: Operation, value: Expression) -> list[Expression]:
        before, after = operation.types[0].integer_bits, operation.result_types[0].integer_bits
        if not before or not after or (before == 1 and operation.name == "arith.extsi"):
            return []
        if operation.name == "arith.extui" and value.bits != WIDE:
            if before == 32:
                return [self._build.apply(Kind.ZERO_EXTEND, after, value)]
            value = self.unsigned(value, before)
        return [self._build.apply(Kind.CAST, self.bits(operation, after, []), value, origin=operation)]

    def _rearrange(self, operation: Operation, operands: list[Expression]) -> list[Expression]:
        """Return the results of an operation that only moves elements, such as a transpose, by replacing lanes."""
        build, source = self._build, operation.types[0]
        lanes = self.lanes(operation.result_types[0].shape)

        def at(indices: Sequence[Expression]) -> Expression:
            pairs = zip(self.lanes(source.shape), indices, strict=True)
            return build.substitute(operands[0], {old: new for old, new in pairs if old.variables and old is not new})

        match operation.name:
            case "tt.expand_dims":
                [axis] = operation.integers("axis")
                return [at(lanes[:axis] + lanes[axis + 1 :])]
            case "tt.trans":
                order = operation.integers("order")
                return [at([lanes[order.index(axis)] for axis in range(len(order))])]
            case "tt.split":
                return [at([*lanes, build.constant(half, 32)]) for half in (0, 1)]
            case "tt.join":
                return [self.select(build.apply(Kind.EQUAL, 1, lanes[-1], self._zero), *operands)]
        return [] if "allow_reorder" in operation.text else [at(self._reshaped(source, operation.result_types[0]))]

    def _reshaped(self, source: Type, result: Type) -> list[Expression]:
        """The index into the source of each element of the result."""
        build, flat = self._build, self._zero
        for size, lane in zip(result.shape, self.lanes(result.shape), strict=True):
            flat = build.apply(Kind.ADD, 32, build.apply(Kind.MULTIPLY, 32, flat, build.constant(size)), lane)
        strides = [build.constant(math.prod(source.shape[axis + 1 :])) for axis in range(len(source.shape))]
        return [
            build.apply(Kind.REMAINDER, 32, build.apply(Kind.DIVIDE, 32, flat, stride), build.constant(size))
            for size, stride in zip(source.shape, strides, strict=True)
        ]
