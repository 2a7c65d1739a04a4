"""Tells whether neighboring threads touch neighboring addresses, by computing the addresses of a few elements.

Every scalar that is not a constant stands for a large number. So a stride that is not a constant separates the
threads, and `deciding_strides` finds those that would not if they were 1.
"""

import operator
from collections.abc import Callable, Iterable
from typing import NamedTuple

from triton_trace_proto.code.graph import INTEGER_CONSTANT, Node, Value
from triton_trace_proto.code.layouts import Layout, Step

_SECTOR_BYTES = 32  # the least that a GPU reads from memory
_MAX_DEPTH = 200
_LARGE = 1 << 24
_SAME = {"arith.extsi", "arith.extui", "arith.trunci", "ttg.convert_layout", "tt.bitcast"}
_CHOICES = {"arith.select", "arith.minsi", "arith.maxsi", "arith.minui", "arith.maxui"}
_BINARY: dict[str, Callable[[int, int], int]] = {
    "tt.addptr": operator.add,
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": lambda a, b: (a * b + 2**127) % 2**128 - 2**127,
    "arith.andi": operator.and_,
    "arith.ori": operator.or_,
    "arith.xori": operator.xor,
    "arith.shli": lambda a, b: a << (b & 63),
    **dict.fromkeys(("arith.shrsi", "arith.shrui"), lambda a, b: a >> (b & 63)),
    **dict.fromkeys(("arith.divsi", "arith.divui"), lambda a, b: a // (b or 1)),
    **dict.fromkeys(("arith.remsi", "arith.remui"), lambda a, b: a % (b or 1)),
}

Elements = tuple[Step, ...]


class _Numbers(NamedTuple):
    values: tuple[int, ...]  # one for each element
    is_known: bool  # False if some stand for loaded values, or for the results of an operation that is not followed


class Addresses:
    """Computes the address tensors of one module, in elements."""

    def __init__(self, one: Value | None = None) -> None:
        """The scalar `one` is taken to be 1 where it is a factor."""
        self._one = one
        self._factors: dict[int, Value] = {}  # the scalars that something is multiplied by, by their stand-ins
        self._scalars: dict[int, Value] = {}
        self._computed: dict[tuple[Value, Elements], _Numbers] = {}
        self._stand_ins: dict[object, int] = {}

    def is_coalesced(self, addresses: Value, layout: Layout, rank: int, element_bytes: int) -> bool | None:
        """Return whether a warp's threads together fill whole sectors. None if that depends on loaded values."""
        numbers = self._compute(addresses, ((0,) * rank, *layout.registers, *layout.lanes), 0)
        distances = [abs(address - numbers.values[0]) for address in numbers.values[1:]]
        registers, lanes = distances[: len(layout.registers)], distances[len(layout.registers) :]
        of_thread = _contiguous(1, registers)
        of_warp = _contiguous(of_thread, lanes)
        if max(lanes, default=0) < of_warp or (of_warp > of_thread and of_warp * element_bytes >= _SECTOR_BYTES):
            return True
        return False if numbers.is_known else None

    def deciding_strides(self, addresses: Value, layout: Layout, rank: int, element_bytes: int) -> list[Value]:
        """Return the parameters and loaded scalars of which a value of 1 would coalesce an access that is not."""
        free = (each for each in self._factors.values() if each.parameter is not None or _is_load(each))
        return [each for each in free if Addresses(each).is_coalesced(addresses, layout, rank, element_bytes)]

    def _compute(self, value: Value, elements: Elements, depth: int) -> _Numbers:
        if (value, elements) not in self._computed:
            numbers = self._follow(value, elements, depth + 1) if depth < _MAX_DEPTH else None
            stand_ins = (self._stand_in((value, element)) for element in elements)
            self._computed[value, elements] = numbers or _Numbers(tuple(stand_ins), False)
        return self._computed[value, elements]

    def _stand_in(self, key: object) -> int:
        return self._stand_ins.setdefault(key, _LARGE * (1009 + 7 * len(self._stand_ins)))

    def _follow(self, value: Value, elements: Elements, depth: int) -> _Numbers | None:
        if value.merges:
            return self._compute(value.merges[0], elements, depth)
        if (node := value.node) is None:
            return None
        name, operands = node.name, node.operands
        if name in ("arith.constant", "tt.splat"):
            scalar = _before_casts(operands[0]) if operands else value
            source = scalar.node
            constant = source and source.name == "arith.constant" and INTEGER_CONSTANT.match(source.operation.text)
            if not constant and not operands:
                return None
            if not constant:
                self._scalars[self._stand_in(scalar)] = scalar
            return _Numbers((int(constant[1]) if constant else self._stand_in(scalar),) * len(elements), True)
        if name == "tt.make_range":
            start = sum(node.operation.integers("start"))
            return _Numbers(tuple(start + sum(element) for element in elements), True)
        if name in _BINARY and len(operands) == 2:
            left, right = (self._compute(operand, elements, depth) for operand in operands)
            if name == "arith.muli":
                left, right = self._as_factor(left), self._as_factor(right)
            return _Numbers(tuple(map(_BINARY[name], left.values, right.values)), left.is_known and right.is_known)
        if name in _CHOICES and len(operands) >= 2:  # A clamp or a choice of a safe index: the side that varies.
            sides = [self._compute(operand, elements, depth) for operand in operands[-2:]]
            return max(sides, key=lambda side: len(set(side.values)))
        moved = elements if name in _SAME else _source_elements(node, elements)
        return self._compute(operands[0], moved, depth) if moved and operands else None

    def _as_factor(self, numbers: _Numbers) -> _Numbers:
        if len(set(numbers.values)) > 1 or (scalar := self._scalars.get(numbers.values[0])) is None:
            return numbers
        self._factors[numbers.values[0]] = scalar
        return _Numbers((1,) * len(numbers.values), True) if scalar is self._one else numbers


def _before_casts(value: Value) -> Value:
    while value.node and value.node.name in _SAME and value.node.operands:
        value = value.node.operands[0]
    return value


def _is_load(value: Value) -> bool:
    return value.node is not None and value.node.name == "tt.load"


def _contiguous(run: int, distances: Iterable[int]) -> int:
    """Return the length that a run of elements reaches, if each of these distances may double it."""
    for distance in sorted(distances):
        run *= 2 if distance == run else 1
    return run


def _source_elements(node: Node, elements: Elements) -> Elements | None:
    """Return where these elements of the result are in the operand, for an operation that only moves elements."""
    operation = node.operation
    if node.name == "tt.expand_dims":
        axis = sum(operation.integers("axis"))
        return tuple(element[:axis] + element[axis + 1 :] for element in elements)
    if node.name == "tt.trans":
        order = operation.integers("order")
        return tuple(tuple(at for _, at in sorted(zip(order, element, strict=False))) for element in elements)
    if node.name not in ("tt.broadcast", "tt.reshape") or not operation.types or not operation.result_types:
        return None
    source, result = operation.types[0].shape, operation.result_types[0].shape
    if node.name == "tt.broadcast":
        return tuple(tuple(at if size > 1 else 0 for at, size in zip(each, source, strict=False)) for each in elements)
    return tuple(_reshaped(element, result, source) for element in elements)


def _reshaped(element: Step, old: tuple[int, ...], new: tuple[int, ...]) -> Step:
    index, moved = 0, []
    for at, size in zip(element, old, strict=False):
        index = index * size + at
    for size in reversed(new):
        index, at = divmod(index, size or 1)
        moved.append(at)
    return tuple(reversed(moved))
