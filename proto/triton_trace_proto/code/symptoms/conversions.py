"""Finds the large layout conversions in innermost loops, and what in the kernel asks for them."""

import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass

from triton_trace_proto.code import layouts
from triton_trace_proto.code.figures import Access, AccessKind, CodeFigures, Conversion
from triton_trace_proto.code.graph import Graph, Node, Value
from triton_trace_proto.code.mlir import Module, Type
from triton_trace_proto.code.symptoms.values import made_by, sources
from triton_trace_proto.ir.locations import Frames

REARRANGEMENTS = {"tt.trans": "tl.trans", "tt.reshape": "tl.reshape", "tt.join": "tl.join", "tt.split": "tl.split"}
_SMALLEST_BYTES = 4096
_KEEPS_LAYOUT = re.compile(r"(arith|math)\.\w+|tt\.(fp_to_fp|bitcast|\w*elementwise\w*|clampf|precise_\w+)|")
_ORDER = re.compile(r"\border = \[(\d+)")


class Reason(enum.Enum):
    REARRANGEMENT = enum.auto()  # one of REARRANGEMENTS
    MEMORY_ORDER = enum.auto()  # a load whose tensor lies in memory in another order than the loop's other tiles
    UNKNOWN = enum.auto()


@dataclass
class HotConversion:
    conversion: Conversion
    reason: Reason
    operation: str | None = None  # for a rearrangement: its name in Triton's language, and its place
    frames: Frames = ()
    is_carried: bool = False  # it rearranges a tile that the loop carries, such as an accumulator
    loads: tuple[Access, ...] = ()  # for the memory order: the one that is converted, then one in the other order


def is_hot(conversion: Conversion, figures: CodeFigures) -> bool:
    """Return whether a conversion moves a large tile of data in an innermost loop."""
    is_innermost = conversion.loop is not None and all(each.loop != conversion.loop for each in figures.loops)
    is_data = "ptr" not in (conversion.element or "")
    return is_innermost and is_data and (conversion.size_bytes or 0) >= _SMALLEST_BYTES


def find_hot_conversions(ttgir: Module, figures: CodeFigures) -> Iterator[HotConversion]:
    """Yield the hot conversions, largest first. A store, and a dot's operand, need a layout of their own."""
    by_line = {node.operation.line: node for node in Graph(ttgir).nodes}
    read = (each for each in figures.accesses if each.evidence and each.kind is AccessKind.LOAD)
    loads = {by_line[each.evidence[0].line]: each for each in read if each.evidence[0].line in by_line}
    hot = (each for each in figures.conversions if is_hot(each, figures) and each.evidence)
    for conversion in sorted(hot, key=lambda each: -(each.size_bytes or 0)):
        node = by_line.get(conversion.evidence[0].line)
        if node is None or not node.results or all(user.name.endswith("store") for user in node.results[0].users):
            continue
        makers = _makers(node)
        if moved := next((each for each in [*makers, *node.results[0].users] if each.name in REARRANGEMENTS), None):
            name, frames = REARRANGEMENTS[moved.name], ttgir.frames(moved.operation)
            yield HotConversion(conversion, Reason.REARRANGEMENT, name, frames, _is_carried(moved))
        elif conversion.result_layout != "dot_op":
            before, after = (_inner(ttgir, each) for each in (node.operation.types, node.operation.result_types))
            converted = [loads[each] for each in makers if each in loads and after and before not in (None, after)]
            beside = (each for each in loads if each.loop is node.loop and loads[each].shape == conversion.shape)
            others = [loads[each] for each in beside if _inner(ttgir, _result_types(each)) == after]
            pair = (*converted[:1], *others[:1]) if converted else ()
            yield HotConversion(conversion, Reason.MEMORY_ORDER if pair else Reason.UNKNOWN, loads=pair)


def _makers(conversion: Node) -> list[Node]:
    """Return the operations in the loop that gave the converted tile its layout."""

    def sets_layout(value: Value) -> bool:
        return not _KEEPS_LAYOUT.fullmatch(made_by(value))

    found = (each.node for each in sources(conversion.operands[:1], sets_layout) if sets_layout(each))
    return [node for node in found if node and node.loop is conversion.loop]


def _is_carried(node: Node) -> bool:
    """Return whether an operation works on a value of the last iteration, or makes one for the next."""
    carried = node.loop.carried if node.loop else []
    return any(each in node.operands or not {*node.results}.isdisjoint(each.merges) for each in carried)


def _result_types(load: Node) -> list[Type]:
    """Return a load's types, the first of which has the layout of its result."""
    return load.operation.result_types or load.operation.types


def _inner(ttgir: Module, types: list[Type]) -> str | None:
    """Return the dimension along which the first type's blocked layout puts neighbors in neighboring threads."""
    order = _ORDER.search(layouts.encoding(types[0], ttgir.aliases)) if types else None
    return order[1] if order else None
