"""Works out the bytes that one launch reads and writes, if it goes through its tensors from end to end.

A tensor's size says nothing by itself: a kernel may touch a slice of it, gather from it, or read it a hundred times.
So the addresses and masks of the launch are evaluated at random points, and a large tensor counts only if they cover
it evenly, with no load or store passing over it more than once.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import STEPS
from triton_trace_collector.analysis.code.overflow.accesses import Access, list_accesses
from triton_trace_collector.analysis.code.overflow.expressions import (
    Bounds,
    Budget,
    Expression,
    Kind,
    evaluate,
    in_order,
)
from triton_trace_collector.model.launches import Launch, LaunchArgument
from triton_trace_proto.code.figures import AccessKind
from triton_trace_proto.code.graph import Graph
from triton_trace_proto.code.kernel import element_bytes
from triton_trace_proto.code.memory_operations import MemoryOperation, memory_operations
from triton_trace_proto.code.mlir import Module, Operation

_SAMPLES = 1000
_TOLERANCE = 0.1
_MAX_PASSES = 3  # by several loads, as in a normalization. The later ones mostly hit a cache
_MAX_UNCOVERED = 0.05  # the share of all bytes that may lie in tensors that are touched in any other way
_SLICES = 8  # along each axis, all of which must be touched
_MIN_RUN_BYTES = 128  # with shorter rows, the gaps between them are moved too


class Traffic(NamedTuple):
    read: int
    written: int


class _Tensor(NamedTuple):
    axes: list[tuple[int, int]]  # stride and size, the largest stride first. Those that repeat elements are left out
    element_bytes: int

    @property
    def elements(self) -> int:
        return math.prod(size for _, size in self.axes)

    @property
    def run_bytes(self) -> int:
        """The length of its contiguous pieces."""
        run = 1
        for stride, size in reversed(self.axes):
            run *= size if stride == run else 1
        return run * self.element_bytes

    def element_at(self, offset: int) -> list[int] | None:
        """Return an element's index along each axis, or None if the offset is not one of the tensor's."""
        index = []
        for stride, size in self.axes:
            at, offset = divmod(offset, stride)
            if not 0 <= at < size:
                return None
            index.append(at)
        return None if offset else index


def traffic(module: Module, names: Sequence[str | None], launch: Launch) -> Traffic | None:
    """Return the bytes that a launch moves, or None if its tensors do not tell. Raises MlirError and OutOfSteps."""
    recorded = {argument.name: argument for argument in launch.arguments}
    arguments = [recorded.get(name or "") for name in names]
    nodes = Graph(module).nodes
    if any("descriptor" in node.name or node.name == "tt.int_to_ptr" for node in nodes):
        return None
    groups: dict[tuple[int | None, AccessKind], list[MemoryOperation]] = defaultdict(list)
    for operation in memory_operations(nodes):
        groups[operation.parameter, operation.form.kind].append(operation)
    budget = Budget(STEPS)
    integers = [each.value if each and isinstance(each.value, int) else None for each in arguments]
    found = list_accesses(module, [*launch.grid, 1, 1][:3], integers, budget, (), all_offsets=True)
    sampler = _Sampler({access.operation: access for access in found.accesses}, found.program_ids, budget)
    moved: Counter[AccessKind] = Counter()
    uncovered = 0
    for (parameter, kind), operations in groups.items():
        tensor = None if parameter is None else _tensor(module, parameter, arguments[parameter])
        if tensor is None:
            return None
        if kind is not AccessKind.ATOMIC and sampler.covers(operations, tensor):
            moved[kind] += tensor.elements * tensor.element_bytes
        else:
            uncovered += tensor.elements * tensor.element_bytes
    if not moved or uncovered > _MAX_UNCOVERED * moved.total():
        return None
    return Traffic(moved[AccessKind.LOAD], moved[AccessKind.STORE])


def _tensor(module: Module, parameter: int, argument: LaunchArgument | None) -> _Tensor | None:
    declared = module.kernel.regions[0][0].arguments[parameter].type
    size = element_bytes(declared.element.removeprefix("!tt.ptr<")) if declared else None
    if not size or argument is None or argument.shape is None or argument.strides is None:
        return None
    axes = [(stride, length) for stride, length in zip(argument.strides, argument.shape, strict=False) if stride]
    is_valid = all(stride > 0 and length > 0 for stride, length in axes)
    return _Tensor(sorted((axis for axis in axes if axis[1] > 1), reverse=True), size) if is_valid else None


class _Sampler:
    """Evaluates a launch's accesses at random programs, iterations and lanes. Each run draws the same ones."""

    def __init__(self, accesses: dict[Operation, Access], program_ids: list[Expression], budget: Budget) -> None:
        self._accesses, self._program_ids, self._budget = accesses, program_ids, budget
        self._random = random.Random(0)

    def covers(self, operations: Sequence[MemoryOperation], tensor: _Tensor) -> bool:
        """Return whether these operations together touch all of a tensor, and none of them does so twice."""
        if tensor.run_bytes < _MIN_RUN_BYTES:
            return False
        passes = 0.0
        touched = [[0.0] * min(size, _SLICES) for _, size in tensor.axes]
        for operation in operations:
            access, element = self._accesses.get(operation.node.operation), operation.tensor
            if access is None or access.data_branches or not element:
                return False
            offsets, weight = self._offsets(access)
            share = weight / tensor.elements
            if element_bytes(element.element) != tensor.element_bytes or share * len(offsets) > 1 + _TOLERANCE:
                return False
            passes += share * len(offsets)
            for index in map(tensor.element_at, offsets):
                if index is None:
                    return False
                for slices, at, (_, size) in zip(touched, index, tensor.axes, strict=True):
                    slices[at * len(slices) // size] += share
        is_even = all(min(slices) * len(slices) > 0.4 for slices in touched)
        return is_even and 1 - _TOLERANCE <= passes <= _MAX_PASSES + _TOLERANCE

    def _offsets(self, access: Access) -> tuple[list[int], float]:
        """Return the offsets of the samples at which an access executes, and for how many elements each stands."""
        every = (*self._program_ids, *(each.number for each in access.iterations), *access.lanes)
        ranges = {each: each.bounds.machine for each in every if each.kind is Kind.VARIABLE}
        order = in_order([access.offset, *access.conditions])
        self._budget.spend(_SAMPLES * len(order))
        offsets = []
        for _ in range(_SAMPLES):
            values = {each: Bounds((self._random.randint(*span),) * 2) for each, span in ranges.items()}
            for each in order:
                if each.operands:
                    operands = [values[operand] for operand in each.operands]
                    values[each] = Bounds(evaluate(each.kind, each.bits, operands, is_modular=False).machine)
                elif each not in values:
                    values[each] = each.bounds
            if all(values[condition].machine[0] for condition in access.conditions):
                offsets.append(values[access.offset].machine[0])
        return offsets, math.prod(high - low + 1 for low, high in ranges.values()) / _SAMPLES
