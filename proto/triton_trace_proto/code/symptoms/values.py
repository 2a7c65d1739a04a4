"""Traces the values of a kernel's IR back to what they are computed from."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable

from triton_trace_proto.code.figures import Item
from triton_trace_proto.code.graph import INTEGER_CONSTANT, Graph, Node, Value
from triton_trace_proto.code.mlir import Module, Type
from triton_trace_proto.ir.locations import is_tritons_own

LOADS = ("tt.load", "tt.descriptor_load", "tt.descriptor_gather")
DOTS = ("tt.dot", "tt.dot_scaled")
_NO_TYPE = Type("", (), "")


class Ttir:
    """A kernel's TTIR, in which the operations behind its figures can be looked up. Raises MlirError."""

    def __init__(self, text: str) -> None:
        self.module = Module(text)
        self.nodes = Graph(self.module).nodes
        self.parameters = self.module.kernel.regions[0][0].arguments
        self._by_lines: dict[frozenset[int], list[Node]] = defaultdict(list)
        for node in self.nodes:
            if node.name in (*LOADS, *DOTS, "tt.store"):
                frames = self.module.frames(node.operation)
                self._by_lines[frozenset(each.line for each in frames if not is_tritons_own(each.file))].append(node)

    def nodes_at(self, item: Item, names: Collection[str]) -> list[Node]:
        """Return the loads, stores or dots with these names at a figure's place. An unrolled loop leaves several."""
        lines = frozenset([item.line, *(each.line for each in item.callers)]) if item.line else None
        on_line = self._by_lines.get(lines, []) if lines else []
        return [each for each in on_line if each.name in names and self.module.column(each.operation) == item.column]

    def type_of(self, value: Value) -> Type:
        """Return the type of a parameter or of an operation's result."""
        if value.parameter is not None:
            return self.parameters[value.parameter].type or _NO_TYPE
        types = (value.node.operation.result_types or value.node.operation.types) if value.node else []
        return types[-1 if made_by(value) == "arith.select" else 0] if types else _NO_TYPE


def made_by(value: Value) -> str:
    """Return the name of the operation that computes a value. It is empty for what a loop or a branch passes on."""
    return value.node.name if value.node and not value.merges else ""


def inputs(value: Value) -> list[Value]:
    """Return what a value is computed from. For a loop's counter, that is its start and its step."""
    if value.counts:
        return value.counts.operands[0:3:2]
    return value.merges or (value.node.operands if value.node else [])


def constant(value: Value) -> int | None:
    """Return the value of an integer constant."""
    match = (
        INTEGER_CONSTANT.match(value.node.operation.text)
        if value.node and value.node.name == "arith.constant"
        else None
    )
    return int(match[1]) if match else None


def sources(values: Iterable[Value], stop: Callable[[Value], bool]) -> list[Value]:
    """Return these values and all that they come from, without looking behind a `stop`.

    Each follows its inputs, except where a loop carries it to the next iteration.
    """
    ordered: list[Value] = []
    seen: set[Value] = set()
    waiting = [(value, False) for value in values]
    while waiting:
        value, has_inputs = waiting.pop()
        if has_inputs:
            ordered.append(value)
        elif value not in seen:
            seen.add(value)
            waiting += [(value, True), *((each, False) for each in reversed(inputs(value)) if not stop(value))]
    return ordered
