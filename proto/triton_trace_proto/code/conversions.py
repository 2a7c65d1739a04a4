"""Finds the layout conversions that go through shared memory. Others only move data between registers or lanes."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from triton_trace_proto.code.figures import Conversion
from triton_trace_proto.code.figures import InstructionClass as Class
from triton_trace_proto.code.graph import Node
from triton_trace_proto.code.kernel import Kernel, element_bytes, innermost
from triton_trace_proto.code.mlir import Type
from triton_trace_proto.ir.locations import Position

_CONVERT = "ttg.convert_layout"
_ROUND_TRIP = {Class.SHARED_STORE, Class.SHARED_LOAD}
# Other operations that may store to shared memory or load from it.
_STORES = re.compile(r"ttg\.local_(alloc|store)|tt\.(reduce|scan|gather|histogram)$|\w+\.(buffer_)?atomic_")
_LOADS = re.compile(r"\w+\.local_load|tt\.(reduce|scan|gather|histogram)$|\w+\.(buffer_)?atomic_")


def conversions(kernel: Kernel) -> tuple[Conversion, ...]:
    explained: dict[tuple[Position, ...], set[Class]] = defaultdict(set)
    for node in kernel.nodes:
        for kind, users in ((Class.SHARED_STORE, _STORES), (Class.SHARED_LOAD, _LOADS)):
            if node.operands and users.match(node.name):
                explained[kernel.positions(node)].add(kind)
    found = list(_through_buffers(kernel))
    converts = (node for node in kernel.nodes if node.name == _CONVERT)
    for copies in kernel.copies(node for node in converts if node.operation.types and node.operation.result_types):
        by_types: dict[tuple[Type, Type], list[Node]] = defaultdict(list)
        for node in _through_scratch(kernel, copies, explained[kernel.positions(copies[0])]):
            by_types[node.operation.types[0], node.operation.result_types[0]].append(node)
        found += [_conversion(kernel, innermost(nodes), *types) for types, nodes in by_types.items()]
    return tuple(sorted(found, key=lambda conversion: conversion.evidence[0].line))


def _through_scratch(kernel: Kernel, converts: Sequence[Node], explained: set[Class]) -> Sequence[Node]:
    """Return those of one source position's conversions that are known to use shared memory."""
    between_warps = [node for node in converts if _moves_between_warps(kernel, node)]
    if kernel.assembly is None or not kernel.positions(converts[0]):
        return between_warps
    if {each.kind for each in kernel.instructions(converts[0], *_ROUND_TRIP)} != _ROUND_TRIP:
        return []
    is_only_cause = (
        explained != _ROUND_TRIP and len({node.operation.text.rpartition(" : ")[2] for node in converts}) == 1
    )
    return converts if is_only_cause else between_warps


def _moves_between_warps(kernel: Kernel, node: Node) -> bool:
    source, result = kernel.layout(node.operation.types[0]), kernel.layout(node.operation.result_types[0])
    if source is None or result is None:
        return False
    return any(any(old) and old != new for old, new in zip(source.warps, result.warps, strict=False))


def _through_buffers(kernel: Kernel) -> Iterator[Conversion]:
    """Yield the computed tensors that are written to a buffer and read straight back, as for a dot's operand."""
    allocations = (node for node in kernel.nodes if node.name == "ttg.local_alloc" and node.operands and node.results)
    for node in map(innermost, kernel.copies(allocations)):
        source = node.operands[0].base()
        if source is None or source.node is None or source.node.name.endswith("load"):
            continue
        readers = [user for user in node.results[0].users if user.name == "ttg.local_load" and user.loop is node.loop]
        if readers and node.operation.types and readers[0].operation.result_types:
            yield _conversion(kernel, node, node.operation.types[0], readers[0].operation.result_types[0])


def _conversion(kernel: Kernel, node: Node, source: Type, result: Type) -> Conversion:
    size = element_bytes(source.element)
    conversion = Conversion(
        shape=source.shape,
        element=source.element,
        size_bytes=size and size * math.prod(source.shape),
        source_layout=kernel.layout_kind(source),
        result_layout=kernel.layout_kind(result),
    )
    stores = kernel.instructions(node, Class.SHARED_STORE)
    return kernel.placed(conversion, node, stores[0] if stores else None)
