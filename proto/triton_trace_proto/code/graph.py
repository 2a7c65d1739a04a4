"""Links the operations of a TTIR or TTGIR module through their values, which the text knows only by scoped names."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from triton_trace_proto.code.mlir import Module, Operation, Region

INTEGER_CONSTANT = re.compile(r"(?:dense<)?(-?\d{1,20})(?![\dx.])")  # the text of such an arith.constant
LOOPS = ("scf.for", "scf.while")
# The result points into the same memory as the first operand, or holds the same numbers.
_SAME_BASE = re.compile(
    r"tt\.(addptr|splat|broadcast|expand_dims|reshape|trans|bitcast|advance|make_tensor_\w+)|ttg\.(convert_layout"
    r"|memdesc_\w+)|ttng\.reinterpret_tensor_descriptor|amdg(pu)?\.(in_thread_transpose|update_tensor_descriptor)"
)
_READS_MEMORY = re.compile(r"(tt|ttg|ttng|amdg|amdgpu)\.\w*(load|atomic)")


@dataclass(eq=False)
class Value:
    """An operation's result, or an argument of a block."""

    node: Node | None = None  # the operation that computes it
    parameter: int | None = None  # for a parameter of the kernel: its index
    counts: Node | None = None  # for a `for` loop's counter: the loop
    merges: list[Value] = field(default_factory=list)  # what a loop or a branch passes for it, the initial value first
    users: list[Node] = field(default_factory=list)
    is_loaded: bool = False  # its elements vary with a tensor that was read from memory
    _bases: frozenset[Value] | None = None

    def bases(self) -> frozenset[Value]:
        """Return the values that this one may be a view or a copy of, such as parameters, buffers and loads."""
        if self._bases is None:
            found, seen, waiting = set[Value](), {self}, [self]
            while waiting:
                value = waiting.pop()
                if value._bases is not None:
                    found |= value._bases
                elif sources := value._sources():
                    waiting += [source for source in sources if source not in seen]
                    seen.update(sources)
                else:
                    found.add(value)
            self._bases = frozenset(found)
        return self._bases

    def base(self) -> Value | None:
        """Return the only base of this value, or None if it may have several."""
        return next(iter(self.bases())) if len(self.bases()) == 1 else None

    def _sources(self) -> list[Value]:
        if self.merges or self.node is None:
            return self.merges
        if self.node.name == "arith.select":
            return self.node.operands[1:]
        return self.node.operands[:1] if keeps_base(self.node) else []


@dataclass(eq=False)
class Node:
    """An operation with its values, and the loop around it."""

    operation: Operation
    name: str
    operands: list[Value]
    loop: Node | None
    is_specialized: bool  # inside `ttg.warp_specialize`
    results: list[Value] = field(default_factory=list)
    carried: list[Value] = field(default_factory=list)  # for a loop: the values that pass between iterations


def keeps_base(node: Node) -> bool:
    return _SAME_BASE.fullmatch(node.name) is not None


class Graph:
    """The operations of all of a module's functions, in the order of the text."""

    def __init__(self, module: Module) -> None:
        self.nodes: list[Node] = []
        self._values: dict[str, Value] = {}
        for function in module.functions.values():
            for region in function.regions[:1]:
                count = len(region[0].arguments) if function is module.kernel else 0
                self._values = {}
                self._region(region, [Value(parameter=index) for index in range(count)], None, False)

    def _region(self, region: Region, arguments: Sequence[Value], loop: Node | None, specialized: bool) -> list[Value]:
        """Add a region's operations, and return the operands of its last one."""
        for block in region:
            self._values.update((argument.name, Value()) for argument in block.arguments)
        self._values.update(zip((argument.name for argument in region[0].arguments), arguments, strict=False))
        added = [self._add(operation, loop, specialized) for block in region for operation in block.operations]
        return added[-1].operands if added else []

    def _add(self, operation: Operation, loop: Node | None, specialized: bool) -> Node:
        operands = [self._values.get(name) or Value() for name in operation.operands]
        node = Node(operation, operation.name, operands, loop, specialized)
        self.nodes.append(node)
        for operand in operands:
            operand.users.append(node)
        is_loaded = node.name != "tt.splat" and (
            any(operand.is_loaded for operand in operands) or _READS_MEMORY.match(node.name) is not None
        )
        node.results = [Value(node, is_loaded=is_loaded) for _ in operation.results]
        for passed in self._inside(node) if operation.regions else ():
            for result, value in zip(node.results, passed, strict=False):
                result.merges.append(value)
                result.is_loaded = any(each.is_loaded for each in result.merges)
        if node.name == "ttng.tensormap_create" and len(operands) > 1:  # It fills a descriptor in, given its tensor.
            operands[0].merges = [operands[1]]
        self._values.update(zip(operation.results, node.results, strict=True))
        return node

    def _inside(self, node: Node) -> list[list[Value]]:
        """Add the operations in a node's regions, and return the lists of values that may become its results."""
        regions, specialized = node.operation.regions, node.is_specialized
        if node.name in LOOPS:
            initial = node.operands[3:] if node.name == "scf.for" else node.operands
            node.carried = [Value(merges=[value], is_loaded=value.is_loaded) for value in initial]
            if node.name == "scf.for":
                results = node.carried
                yielded = self._region(regions[0], [Value(counts=node), *node.carried], node, specialized)
            else:
                results = self._region(regions[0], node.carried, node, specialized)[1:]
                yielded = self._region(regions[-1], results, node, specialized) if len(regions) > 1 else []
            for carried, value in zip(node.carried, yielded, strict=False):
                carried.merges.append(value)
            return [results]
        if node.name == "ttg.warp_specialize":
            results, outer = self._region(regions[0], [], node.loop, True), self._values
            for partition in regions[1:]:
                self._values = {}
                self._region(partition, node.operands, node.loop, True)
            self._values = outer
            return [results]
        passed = [self._region(region, [], node.loop, specialized) for region in regions]
        return passed if node.name == "scf.if" else []
