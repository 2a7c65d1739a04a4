"""Follow a kernel's TTIR once, and list its memory accesses with their addresses and the loads that they depend on.

An integer is followed as one number. What is not known, such as a program id or a loaded index, gets an arbitrary large
number, so two addresses get the same number only if they are the same formula. A loop is followed for its first
iteration. A branch that the launch's scalar arguments rule out is skipped.
"""

from __future__ import annotations

import enum
import hashlib
import operator
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from triton_trace_proto.code.mlir import MlirError, Module, Operation, Region

_MAX_STEPS = 200_000
_MAX_CALL_DEPTH = 8
_CONSTANT = re.compile(r"(?:dense<)?(-?\d{1,20}(?![\dx.])|-?\d\.\d+(?:e[+-]\d+)?|true|false)")
_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "tt.addptr": operator.add,
    "arith.addi": operator.add,
    "arith.subi": operator.sub,
    "arith.muli": operator.mul,
}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_SAME_VALUE = {
    *("tt.splat", "tt.broadcast", "tt.expand_dims", "tt.reshape", "tt.bitcast", "tt.ptr_to_int", "tt.int_to_ptr"),
    *("arith.extsi", "arith.extui", "arith.trunci", "arith.extf", "arith.truncf", "tt.make_tensor_descriptor"),
}
_IDEMPOTENT = re.compile(r"arith\.(max|min|andi|ori)\w*|math\.(abs[fi]|floor|ceil)|tt\.clampf")
_LOADS = {"tt.load", "tt.descriptor_load", "tt.descriptor_gather"}
_STORES = {"tt.store", "tt.descriptor_store", "tt.descriptor_scatter"}
_ATOMICS = {"tt.atomic_rmw", "tt.atomic_cas", "tt.descriptor_reduce"}


class Effect(enum.Enum):
    """What an access does to memory."""

    LOAD = enum.auto()
    STORE = enum.auto()  # also an atomic exchange
    ACCUMULATE = enum.auto()  # an atomic whose repetition changes the result, such as add
    SETTLE = enum.auto()  # an atomic whose repetition changes nothing, such as max or compare-and-swap


@dataclass(frozen=True)
class Value:
    """An IR value as one stand-in number, with the argument and the loads that it comes from."""

    number: int
    is_exact: bool = False  # `number` is its value in every program and lane
    argument: str | None = None  # for a pointer or a descriptor: the kernel's argument that it points into
    sources: frozenset[Access] = frozenset()  # the loads and atomics whose results it depends on
    transformed: frozenset[Access] = frozenset()  # those of them that went through more than a copy, clamp or choice

    @property
    def is_zero(self) -> bool:
        return self.is_exact and self.number == 0


@dataclass(eq=False)
class Access:
    """One load, store or atomic, with its address and the writes and conditions that precede it."""

    operation: Operation
    effect: Effect
    pointer: Value
    value: Value | None  # what it writes
    earlier: frozenset[Access]  # the writes that may have come before it in the same program
    conditions: tuple[Value, ...]  # of the `if`s around it

    @property
    def is_atomic(self) -> bool:
        return self.operation.name in _ATOMICS


def unknown(*identity: object) -> Value:
    """Return a value that is not known, and that equals only those with the same `identity`."""
    return Value(int.from_bytes(hashlib.blake2b(repr(identity).encode(), digest_size=8).digest(), "big", signed=True))


def scalar(name: str | None, value: object) -> Value:
    """Return the value of a scalar argument. Of a float, only zero is followed."""
    if isinstance(value, int):
        return Value(value, is_exact=True)
    return Value(0, is_exact=True) if value == 0 else unknown(name)


class Element(NamedTuple):
    """One element of one program."""

    program: int  # along the grid's first axis; along the others it is the first
    lane: int  # in each `tl.arange`, modulo its length


class Dataflow:
    """The accesses and loops of a launch, or of one of its elements, in the order of the text. Raises MlirError."""

    def __init__(self, module: Module, parameters: Sequence[Value], element: Element | None = None) -> None:
        self.accesses: list[Access] = []
        self.loop_lengths: list[int] = []  # the upper less the lower bound of each `for`
        self.tested: set[Access] = set()  # those whose results decide an `if` or a `while`
        self._module, self._element = module, element
        self._values: dict[str, Value] = {}
        self._writes: frozenset[Access] = frozenset()
        self._conditions: tuple[Value, ...] = ()
        self._steps = self._depth = 0
        try:
            self._region(module.kernel.regions[0], parameters)
        except (IndexError, KeyError) as error:
            raise MlirError("an operation lacks an operand, a region or its callee") from error

    def _get(self, names: Sequence[str]) -> list[Value]:
        return [self._values.get(name) or unknown(name) for name in names]

    def _region(self, region: Region, arguments: Sequence[Value]) -> list[Value]:
        """Follow a region's blocks, and return the values that it yields or returns."""
        entries = {region[0].label: (list(arguments), self._writes)}
        results: list[Value] = []
        writes = self._writes
        for block in region:
            if block.label not in entries or not block.operations:
                continue
            passed, self._writes = entries[block.label]
            self._values.update(zip((each.name for each in block.arguments), passed, strict=False))
            for operation in block.operations:
                self._values.update(zip(operation.results, self._operation(operation), strict=False))
            last = block.operations[-1]
            writes |= self._writes
            if not last.name.startswith("cf."):
                results = _either(results, self._get(last.operands))
                continue
            successors = last.successors
            if last.name == "cf.cond_br" and (condition := self._get(last.operands)[0]).is_exact:
                successors = [successors[0 if condition.number else 1]]
            for label, operands in successors:
                others, other_writes = entries.get(label, ([], frozenset()))
                entries[label] = (_either(others, self._get(operands)), other_writes | self._writes)
        self._writes = writes
        return results

    def _operation(self, operation: Operation) -> list[Value]:
        """Follow one operation, and return the values of its results."""
        self._steps += 1
        if self._steps > _MAX_STEPS or self._depth > _MAX_CALL_DEPTH:
            raise MlirError("the kernel is too large to follow")
        name, operands = operation.name, self._get(operation.operands)
        if name in ("scf.if", "scf.condition", "cf.cond_br"):
            self.tested |= operands[0].sources
        if name == "scf.if":
            return self._branches(operation, operands[0])
        if name == "scf.for":
            lower, upper, _, *initial = operands
            self.loop_lengths.append((upper.number - lower.number) % 2**64)
            first = [replace(value, is_exact=False) for value in (lower, *initial)]
            return _either(first[1:], self._region(operation.regions[0], first))
        if name == "scf.while":
            passed = self._region(operation.regions[0], [replace(value, is_exact=False) for value in operands])[1:]
            return _either(passed, self._region(operation.regions[1], passed))
        if name == "tt.call":
            outer, self._values, self._depth = self._values, {}, self._depth + 1
            results = self._region(self._module.functions[operation.symbol].regions[0], operands)
            self._values, self._depth = outer, self._depth - 1
            return results
        if self._element and name == "tt.get_program_id":
            return [Value(self._element.program if operation.text.startswith("x") else 0, is_exact=True)]
        if self._element and name == "tt.make_range":
            start, end = operation.integers("start")[0], operation.integers("end")[0]
            return [Value(start + self._element.lane % max(end - start, 1), is_exact=True)]
        if name in _LOADS or name in _STORES or name in _ATOMICS:
            return [self._access(operation, operands)]
        return [_compute(operation, operands, index) for index in range(len(operation.results))]

    def _branches(self, operation: Operation, condition: Value) -> list[Value]:
        """Follow the sides of an `scf.if` that may run, and return their merged results."""
        regions, outer, before = operation.regions, self._conditions, self._writes
        if condition.is_exact:
            regions = regions[:1] if condition.number else regions[1:]
        else:
            self._conditions += (condition,)
        results: list[Value] = []
        writes = before
        for region in regions:
            self._writes = before
            results = _either(results, self._region(region, []))
            writes |= self._writes
        self._conditions, self._writes = outer, writes
        return results

    def _access(self, operation: Operation, operands: list[Value]) -> Value:
        """List a load, a store or an atomic, and return the value that it reads."""
        name, (pointer, *rest) = operation.name, operands
        value = None
        if name not in _LOADS:
            value = rest.pop(-1 if "descriptor" in name or name == "tt.atomic_cas" else 0)
        if "descriptor" in name:
            pointer = replace(pointer, number=unknown(pointer.number, [index.number for index in rest]).number)
        elif name != "tt.atomic_cas" and rest and rest[0].is_zero:  # the mask
            return unknown(operation.line)
        access = Access(operation, _effect(operation, value), pointer, value, self._writes, self._conditions)
        self.accesses.append(access)
        if access.effect is not Effect.LOAD:
            self._writes |= {access}
        indices = _sources([pointer, *rest])
        return Value(unknown(pointer.number).number, sources=indices | {access}, transformed=indices)


def _effect(operation: Operation, value: Value | None) -> Effect:
    if value is None:
        return Effect.LOAD
    if operation.name in _STORES or _keyword(operation) == "exch":
        return Effect.STORE
    accumulates = _keyword(operation) in ("add", "fadd", "xor", "inc", "dec") and not value.is_zero
    return Effect.ACCUMULATE if accumulates else Effect.SETTLE


def _keyword(operation: Operation) -> str:
    """Return an atomic's kind or a comparison's predicate."""
    return operation.text.partition(",")[0]


def _compute(operation: Operation, operands: list[Value], index: int) -> Value:
    """Return one result of an operation that does not touch memory."""
    name, numbers, sources = operation.name, [each.number for each in operands], _sources(operands)
    is_exact = all(each.is_exact for each in operands)
    if name == "arith.constant" and (constant := _CONSTANT.match(operation.text)):
        text = {"true": "1", "false": "0"}.get(constant[1], constant[1])
        return scalar(text, float(text) if "." in text else int(text))
    if name in _SAME_VALUE:
        return operands[0]
    if name in ("arith.muli", "arith.mulf", "arith.andi") and any(each.is_zero for each in operands):
        return Value(0, is_exact=True)
    if name in _ARITHMETIC:
        number = (_ARITHMETIC[name](numbers[0], numbers[1]) + 2**63) % 2**64 - 2**63
        return Value(number, is_exact, operands[0].argument or operands[1].argument, sources, sources)
    compare = _COMPARISONS.get(_keyword(operation)[-2:]) if name in ("arith.cmpi", "arith.cmpf") else None
    # Equal numbers decide a test of the first iteration, as in `if k > 0`. Loads and lanes may still differ.
    if compare and (is_exact or (numbers[0] == numbers[1] and not sources and operation.types[0].text[0] == "i")):
        return Value(int(compare(numbers[0], numbers[1])), is_exact=True)
    if name == "arith.select":
        condition, first, second = operands[0], operands[1], operands[2]
        if condition.is_exact:
            return first if condition.number else second
        chosen = _either([first], [second])[0]
        deciding = condition.sources - chosen.sources
        return replace(chosen, sources=sources, transformed=chosen.transformed | deciding)
    transformed = sources
    if _IDEMPOTENT.fullmatch(name):
        transformed = frozenset().union(*(each.transformed for each in operands))
    identity = (numbers, index) if operands else operation.text
    return Value(unknown(name, identity).number, sources=sources, transformed=transformed)


def _sources(values: Sequence[Value]) -> frozenset[Access]:
    return frozenset().union(*(value.sources for value in values))


def _either(first: list[Value], second: list[Value]) -> list[Value]:
    """Merge the values that two paths pass to the same place. An empty list stands for no path."""
    merged = [
        Value(
            a.number if a.number == b.number else unknown(a.number, b.number).number,
            a.is_exact and a == b,
            a.argument if a.argument == b.argument else None,
            a.sources | b.sources,
            a.transformed | b.transformed,
        )
        for a, b in zip(first, second, strict=False)
    ]
    return merged or first or second
