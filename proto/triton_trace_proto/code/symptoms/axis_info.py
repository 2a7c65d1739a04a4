"""A model of what Triton can prove about addresses and masks, which decides how wide a load or store is.

Triton calls this AxisInfo. The model only names causes: what a kernel does is read from its machine code, and what
advice achieves is shown by a trial. So where Triton proves more or less than the model, a finding is missed.
"""

from __future__ import annotations

import enum
import re
from collections.abc import Collection, Sequence
from math import gcd
from typing import NamedTuple

from triton_trace_proto.code.graph import Value
from triton_trace_proto.code.mlir import Operation, Type
from triton_trace_proto.code.symptoms.values import Ttir, constant, inputs, made_by

MULTIPLE = 16  # the only divisor that Triton specializes on, and the bytes of the widest access
CASTS = ("arith.extsi", "arith.extui", "arith.trunci", "tt.bitcast")
RESHAPES = ("tt.splat", "tt.broadcast", "tt.expand_dims")
_TRITON_OPERATIONS = {*CASTS, *RESHAPES, "tt.addptr", "tt.trans"}
_ANY_POWER = 1 << 30
_MAX_ROUNDS = 32
_BITS = re.compile(r"!tt\.ptr<[a-z]+(\d{1,2})")
_HINT = re.compile(r"tt\.(contiguity|divisibility|constancy) = (?:dense<\[?)?(\d{1,10}(?:, \d{1,10})*)")


class Axis(NamedTuple):
    """What is known along one dimension of a tensor. All three are powers of two."""

    contiguity: int = 1  # the length of its runs of consecutive values
    divisibility: int = 1  # of each run's first value. A pointer's is in bytes
    constancy: int = 1  # the length of its runs of equal values

    @property
    def common_divisor(self) -> int:
        """What divides all its values, and not only the first of each run."""
        return self.divisibility if self.contiguity == 1 else 1


class Info(NamedTuple):
    axes: tuple[Axis, ...] = ()  # a scalar has one
    constant: int | None = None

    def axis(self, dimension: int) -> Axis:
        return self.axes[dimension] if dimension < len(self.axes) else Axis()


class Claim(enum.Enum):
    MULTIPLE = enum.auto()  # the value is a multiple of 16, or a pointer to a 16-byte boundary
    ONE = enum.auto()  # the value is 1
    UNIFORM = enum.auto()  # the comparison has one result for each run of 16 elements


class Assumption(NamedTuple):
    """Something that the compiler does not know about a value, and that might make an access wider."""

    value: Value
    claim: Claim


def _pointee_bytes(pointer: Type) -> int:
    bits = _BITS.match(pointer.element)
    return max(int(bits[1]) // 8, 1) if bits else 8


def analyse(ttir: Ttir, values: Sequence[Value], assumptions: Collection[Assumption] = ()) -> dict[Value, Info]:
    """Return what is known about each value. `values` holds all their sources too, in the order of `sources`."""
    claims = {each.value: each.claim for each in sorted(assumptions, key=lambda each: each.claim is Claim.ONE)}
    known: dict[Value, Info] = {}
    for _ in range(_MAX_ROUNDS):  # Each round brings in what a loop carries to its next iteration.
        before = dict(known)
        for value in values:
            used = inputs(value) if is_modelled(value) else []
            if value.merges:
                if paths := [known[each] for each in (value, *used) if each in known]:
                    known[value] = _merge(paths)
            elif value in claims and not (used and claims[value] is Claim.MULTIPLE):
                known[value] = _assumed(ttir.type_of(value), claims[value])
            elif all(each in known for each in used):
                is_current = value in known and all(before.get(each) == known[each] for each in used)
                if not is_current:
                    found = _evaluate(ttir, value, [known[each] for each in used])
                    known[value] = _as_multiple(found) if value in claims else found
        if known == before:
            return known
    return {}


def is_modelled(value: Value) -> bool:
    """Return whether what is known about a value follows from its inputs."""
    name = made_by(value)
    return not name or name.startswith("arith.") or name in _TRITON_OPERATIONS


def _assumed(type: Type, claim: Claim) -> Info:
    shape = type.shape or (1,)
    if claim is Claim.UNIFORM:
        return Info(tuple(Axis(constancy=min(size, MULTIPLE)) for size in shape))
    return _uniform(shape, 1, 1) if claim is Claim.ONE else _uniform(shape, MULTIPLE, None)


def _as_multiple(info: Info) -> Info:
    return Info(tuple(each._replace(divisibility=max(each.divisibility, MULTIPLE)) for each in info.axes))


def _uniform(shape: Sequence[int], divisibility: int, number: int | None) -> Info:
    return Info(tuple(Axis(1, divisibility, size) for size in shape), number)


def _evaluate(ttir: Ttir, value: Value, operands: list[Info]) -> Info:
    type = ttir.type_of(value)
    if value.parameter is not None:
        declaration = ttir.module.kernel.text.partition(f"{ttir.parameters[value.parameter].name}: ")[2]
        return _with_hints(Info(), type, declaration.partition("%")[0])
    if value.node is None:  # a loop's counter, or what is not followed
        return Info((Axis(divisibility=gcd(*(each.axis(0).divisibility for each in operands)) or 1),))
    if (number := constant(value)) is not None:
        return _uniform(type.shape or (1,), _power_of_two_in(number), number)
    return _with_hints(_compute(value.node.operation, type, operands), type, value.node.operation.text)


def _with_hints(info: Info, type: Type, text: str) -> Info:
    """Apply a parameter's attributes, or those of tl.multiple_of, tl.max_contiguous and tl.max_constancy."""
    for attribute, numbers in _HINT.findall(text):
        hints = [max(int(number), 1) for number in numbers.split(", ")]
        dimensions = range(len(type.shape) or 1)
        axes = (info.axis(each)._replace(**{attribute: hints[min(each, len(hints) - 1)]}) for each in dimensions)
        info = Info(tuple(axes), info.constant)
    return info


def _compute(operation: Operation, type: Type, operands: list[Info]) -> Info:
    name, shape = operation.name, type.shape or (1,)
    first = operands[0] if operands else Info()
    if name in CASTS:
        return first
    if name == "tt.make_range":
        return Info((Axis(shape[0], _power_of_two_in(sum(operation.integers("start")))),))
    if name == "tt.splat":
        return _uniform(shape, first.axis(0).divisibility, first.constant)
    if name == "tt.expand_dims":
        at, axes = sum(operation.integers("axis")), [first.axis(each) for each in range(len(shape) - 1)]
        new = Axis(divisibility=gcd(*(each.common_divisor for each in axes)) or 1)
        return Info((*axes[:at], new, *axes[at:]), first.constant)
    if name == "tt.broadcast" and operation.types:
        sizes = enumerate(zip(operation.types[0].shape, shape, strict=False))
        spread = (first.axis(at) if old > 1 else Axis(1, first.axis(at).divisibility, new) for at, (old, new) in sizes)
        return Info(tuple(spread), first.constant)
    if name == "tt.trans":
        return Info(tuple(first.axis(abs(each)) for each in operation.integers("order")), first.constant)
    if name == "arith.select":
        either = _merge(operands[1:])
        if len(operation.types) == 1:  # The condition is a scalar.
            return either
        runs = ((each, first.axis(at).constancy) for at, each in enumerate(either.axes))
        return Info(tuple(Axis(gcd(a.contiguity, run), a.divisibility, gcd(a.constancy, run)) for a, run in runs))
    if name.startswith(("arith.min", "arith.max")):
        return Info(_merge(operands).axes)
    if len(operands) != 2:
        return Info()
    if name == "arith.muli" and 1 in (first.constant, operands[1].constant):
        return operands[first.constant == 1]
    return Info(tuple(_binary(operation, type, first, operands[1], at) for at in range(len(shape))))


def _binary(operation: Operation, type: Type, first: Info, second: Info, dimension: int) -> Axis:
    """Return what is known along one dimension about the result of an operation with two operands."""
    a, b, size = first.axis(dimension), second.axis(dimension), (type.shape or (1,))[dimension]
    constancy, divisibility = gcd(a.constancy, b.constancy), gcd(a.divisibility, b.divisibility)
    aligned_run = gcd(a.contiguity, divisibility) if a.contiguity == size == b.constancy else 1
    shift = min(max(second.constant or 0, 0), 30)
    match operation.name.removeprefix("arith."):
        case "addi" | "tt.addptr":
            scale = _pointee_bytes(type) if type.is_pointer else 1
            contiguity = max(gcd(a.contiguity, b.constancy), gcd(a.constancy, b.contiguity))
            return Axis(contiguity, gcd(a.divisibility, b.divisibility * scale), constancy)
        case "subi":
            return Axis(gcd(a.contiguity, b.constancy), divisibility, constancy)
        case "muli":
            return Axis(1, min(a.common_divisor * b.common_divisor, _ANY_POWER), constancy)
        case "shli":
            return Axis(1, min(a.common_divisor << shift, _ANY_POWER), constancy)
        case "shrsi" | "shrui" if second.constant is not None:
            return Axis(1, max(a.common_divisor >> shift, 1), constancy)
        case "divsi" | "divui":
            is_exact = second.constant == b.divisibility
            return Axis(1, max(a.common_divisor // b.divisibility, 1) if is_exact else 1, max(constancy, aligned_run))
        case "remsi" | "remui":
            return Axis(aligned_run, divisibility if b.constancy == size else 1, constancy)
        case "cmpi":  # `i < n` changes only where i is a multiple of n's divisor. `i <= n` changes one further on.
            runs, bound = {"lt": (a, b), "ge": (a, b), "gt": (b, a), "le": (b, a)}.get(
                predicate(operation), (Axis(), b)
            )
            return Axis(constancy=max(constancy, gcd(runs.contiguity, divisibility) if bound.constancy == size else 1))
    return Axis(constancy=constancy)


def predicate(comparison: Operation) -> str:
    """Return a comparison's predicate without its sign: lt, le, gt, ge, eq or ne."""
    return comparison.text.partition(",")[0][-2:]


def _merge(paths: Sequence[Info]) -> Info:
    """Return what holds on every path."""
    axes = []
    for along in zip(*(each.axes for each in paths), strict=False):
        contiguities, divisibilities, constancies = zip(*along, strict=True)
        cut = contiguities if len(set(contiguities)) > 1 else ()  # Shorter runs start in the middle of longer ones.
        axes.append(Axis(gcd(*contiguities), gcd(*divisibilities, *cut), gcd(*constancies)))
    constants = {each.constant for each in paths}
    return Info(tuple(axes), constants.pop() if len(constants) == 1 else None)


def _power_of_two_in(number: int) -> int:
    return gcd(number, _ANY_POWER)
