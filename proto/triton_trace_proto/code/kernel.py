"""A kernel's TTGIR beside its assembly: what the readers of accesses, loops, dots and conversions share."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

import msgspec

from triton_trace_proto.code import layouts
from triton_trace_proto.code.assembly import Assembly, Instruction
from triton_trace_proto.code.figures import Caller, Evidence, InstructionClass, Item
from triton_trace_proto.code.graph import LOOPS, Graph, Node
from triton_trace_proto.code.mlir import Module, Type
from triton_trace_proto.ir.locations import Position, is_tritons_own, users_place

TTGIR = "ttgir"
_BITS = re.compile(r"(?:i|f|bf|tf|[su]i)(\d{1,3})")

ItemT = TypeVar("ItemT", bound=Item)


class Kernel:
    """A TTGIR module with the assembly that it became, if that is known. Raises MlirError."""

    def __init__(self, module: Module, assembly: Assembly | None) -> None:
        self.module, self.assembly = module, assembly
        self.nodes = Graph(module).nodes
        self._positions: dict[str, tuple[Position, ...]] = {}
        self._layouts: dict[str, layouts.Layout | None] = {}
        self._def_location = module.kernel.location
        self.num_ctas = self.attribute("ttg.num-ctas")
        self.loops = self.copies(node for node in self.nodes if node.name in LOOPS)
        self.loop_index = {node: index for index, copies in enumerate(self.loops) for node in copies}

    def attribute(self, name: str) -> int | None:
        """Return a number among the module's attributes."""
        return next((number for top in self.module.operations for number in top.integers(f'{name}"')), None)

    def positions(self, node: Node) -> tuple[Position, ...]:
        """Return an operation's source position and those of its callers. It is empty without line information."""
        location = node.operation.location
        if location not in self._positions:
            self._positions[location] = tuple(at for at in self.module.positions(node.operation) if at.place.line)
        return self._positions[location]

    def has_own_position(self, node: Node) -> bool:
        """Return False if a pass gave the operation the kernel's `def` line, or the lines of several operations."""
        location = node.operation.location
        definition = self.module.aliases.get(location.removeprefix("loc(").removesuffix(")"), location)
        return location != self._def_location and not definition.startswith("loc(fused")

    def copies(self, nodes: Iterable[Node]) -> list[list[Node]]:
        """Group the operations that the compiler made from one in the source, by unrolling or specializing."""
        groups: dict[Hashable, list[Node]] = defaultdict(list)
        for node in nodes:
            groups[self.positions(node) or node].append(node)
        return list(groups.values())

    def instructions(self, node: Node, *kinds: InstructionClass) -> list[Instruction]:
        """Return the instructions of these classes that came from an operation's source position."""
        return [each for each in self.assembly.at(self.positions(node)) if each.kind in kinds] if self.assembly else []

    def main_instruction(self, node: Node, *kinds: InstructionClass) -> Instruction | None:
        """Return the instruction of these classes that does most of an operation's work.

        If none has the operation's position, it is known only if those that have no position are all alike.
        """
        found = self.instructions(node, *kinds)
        if not found and self.assembly:
            found = [each for each in self.assembly.unplaced if each.kind in kinds]
            found = found if len({(each.opcode, each.width_bytes) for each in found}) == 1 else []
        work: dict[int | None, int] = defaultdict(int)
        for each in found:
            work[each.width_bytes] += each.occurrences * (each.width_bytes or 1)
        return max(
            found,
            key=lambda each: (work[each.width_bytes], -(each.width_bytes or 0), each.in_loop, -each.line),
            default=None,
        )

    def layout(self, tensor: Type) -> layouts.Layout | None:
        if tensor.text not in self._layouts:
            self._layouts[tensor.text] = layouts.parse(layouts.encoding(tensor, self.module.aliases), tensor.shape)
        return self._layouts[tensor.text]

    def layout_kind(self, tensor: Type) -> str | None:
        return layouts.kind(layouts.encoding(tensor, self.module.aliases))

    def placed(
        self, item: ItemT, node: Node, instruction: Instruction | None = None, source: Node | None = None
    ) -> ItemT:
        """Return the item with an operation's loop and evidence, and its place in the source or that of `source`."""
        evidence = [Evidence(TTGIR, node.operation.line)]
        if instruction and self.assembly:
            evidence.append(Evidence(self.assembly.stage, instruction.line))
        loop = self.loop_index[node.loop] if node.loop else None
        item = msgspec.structs.replace(item, loop=loop, evidence=tuple(evidence))
        positions = self.positions(source or node)
        if not self.has_own_position(source or node):
            return item
        places = [at.place for at in positions]
        if (place := users_place(places)) is None:
            return item
        index = places.index(place)
        callers = tuple(Caller(*at) for at in places[index + 1 :] if not is_tritons_own(at.file))
        column = positions[index].column
        return msgspec.structs.replace(item, file=place.file, line=place.line, column=column, callers=callers)


def innermost(copies: Sequence[Node]) -> Node:
    """Return the first of the copies that lie in most loops. The others are a pipeline's prologue or epilogue."""
    return max(copies, key=_loop_depth)


def _loop_depth(node: Node) -> int:
    return 1 + _loop_depth(node.loop) if node.loop else 0


def element_bytes(element: str) -> int | None:
    if element.startswith("!tt.ptr"):
        return 8
    return max(int(bits[1]) // 8, 1) if (bits := _BITS.match(element)) else None
