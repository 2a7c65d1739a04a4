"""Finds the loads that a loop issues ahead of the iteration that uses them, and how far ahead.

The pipeliner leaves no note of its work, so it is recognized by its shape: a load in the loop whose data is kept for a
later iteration, and one copy of that load before the loop for each iteration that it runs ahead.
"""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from triton_trace_proto.code.figures import AccessKind, Loop, LoopKind
from triton_trace_proto.code.graph import Node, Value, keeps_base
from triton_trace_proto.code.kernel import Kernel
from triton_trace_proto.code.memory_operations import MemoryOperation

_SLOTS = re.compile(r"memdesc<(\d{1,9})x")
_SLOT_VIEWS = ("ttg.memdesc_index", "ttg.memdesc_subview")


@dataclass
class Pipelines:
    stages: dict[Node, int | None] = field(default_factory=dict)  # for each pipelined loop
    prefetched: set[Node] = field(default_factory=set)
    prologue: dict[Node, Node] = field(default_factory=dict)  # from a copy before a loop to the load in it


def find_pipelines(kernel: Kernel, operations: Sequence[MemoryOperation]) -> Pipelines:
    loads = [each for each in operations if each.form.kind is AccessKind.LOAD]
    by_buffer: dict[Hashable, list[Node]] = defaultdict(list)
    by_position: dict[Hashable, list[Node]] = defaultdict(list)
    for load in loads:
        by_buffer[load.buffer or load.node].append(load.node)
        by_position[kernel.positions(load.node) or load.node].append(load.node)
    early_dots = _early_dots(kernel)
    found = Pipelines()
    for load in loads:
        node, loop, buffer = load.node, load.node.loop, load.buffer
        if loop is None:
            continue
        before, ahead = _ahead(by_buffer[buffer], loop) if buffer else ([], 0)
        if not ahead and _is_carried(node, loop):
            before, ahead = _ahead(by_position[kernel.positions(node) or node], loop)
            before, ahead = before or _initial_loads(node, loop), ahead or None
        elif not ahead and buffer and load.form.asynchronous:
            ahead = _ring_slots(buffer, node, by_buffer[buffer]) - 1
        if ahead and before:
            ahead = max(ahead - early_dots.get(loop, 0), int(load.form.asynchronous))
            found.prologue.update(dict.fromkeys(before, node))
        if ahead != 0:
            found.prefetched.add(node)
            found.prologue.update(dict.fromkeys(before, node))
            depths = (found.stages.get(loop), ahead and ahead + 1)
            found.stages[loop] = max(filter(None, depths), default=None)
    # The indices of a prefetched load run ahead too, and may be used at once.
    for node in (load.node for load in loads if load.node not in found.prefetched):
        if (loop := node.loop) and loop in found.stages:
            copies = _ahead(by_position[kernel.positions(node) or node], loop)[1] or 0
            if (ahead := copies - early_dots.get(loop, 0)) > 0:
                found.prefetched.add(node)
                found.stages[loop] = max(found.stages[loop] or 0, ahead + 1)
    return found


def _early_dots(kernel: Kernel) -> dict[Node, int]:
    """Return for each loop how many iterations ahead its tcgen05 dots start, which brings them nearer to the loads."""
    found: dict[Node, int] = {}
    for copies in kernel.copies(node for node in kernel.nodes if node.name.startswith("ttng.tc_gen5_mma")):
        for loop in {copy.loop for copy in copies if copy.loop}:
            found[loop] = max(found.get(loop, 0), _ahead(copies, loop)[1] or 0)
    return found


def _ahead(copies: Sequence[Node], loop: Node) -> tuple[list[Node], int | None]:
    """Return the copies of a load that are just before a loop, and how many iterations they load for."""
    before: list[Node] = []
    for copy in (copy for copy in copies if copy.operation.line < loop.operation.line):
        before = [*before, copy] if copy.loop is loop.loop else []
    return before, len(before) // max(sum(copy.loop is loop for copy in copies), 1)


def _kept_as(value: Value, loop: Node) -> list[Value]:
    """Return the loop's carried values that take this value, if nothing else uses it."""
    while len(value.users) == 1 and keeps_base(value.users[0]) and value.users[0].results:
        value = value.users[0].results[0]
    if any(user.name != "scf.yield" for user in value.users):
        return []
    return [carried for carried in loop.carried if value in carried.merges[1:] and carried.users]


def _is_carried(load: Node, loop: Node) -> bool:
    """Return whether only a later iteration uses what a load reads."""
    return (
        bool(load.results and _kept_as(load.results[0], loop)) and "async" not in load.name and "local" not in load.name
    )


def _initial_loads(load: Node, loop: Node) -> list[Node]:
    initial = (carried.merges[0].base() for carried in _kept_as(load.results[0], loop))
    return [value.node for value in initial if value and value.node and value.node.name == load.name]


def _ring_slots(buffer: Value, load: Node, copies: Sequence[Node]) -> int:
    """Return how many tiles a buffer holds, if other warps or an earlier loop fill it ahead of its readers. Else 1."""
    is_filled_ahead = load.is_specialized or any(
        copy.operation.line < load.operation.line and copy.loop is not load.loop for copy in copies
    )
    picks_slot = any(view.node and view.node.name in _SLOT_VIEWS and buffer in view.bases() for view in load.operands)
    slots = _SLOTS.search(buffer.node.operation.text) if buffer.node else None
    return max(int(slots[1]), 1) if slots and picks_slot and is_filled_ahead else 1


def loops(kernel: Kernel, pipelines: Pipelines) -> tuple[Loop, ...]:
    return tuple(_loop(kernel, copies, pipelines) for copies in kernel.loops)


def _loop(kernel: Kernel, copies: Sequence[Node], pipelines: Pipelines) -> Loop:
    pipelined = [copy for copy in copies if copy in pipelines.stages]
    loop = Loop(
        kind=LoopKind.FOR if copies[0].name == "scf.for" else LoopKind.WHILE,
        pipelined=bool(pipelined),
        stages=max(filter(None, map(pipelines.stages.get, pipelined)), default=None) if pipelined else 1,
        warp_specialized=any(copy.is_specialized for copy in copies),
    )
    return kernel.placed(loop, (pipelined or copies)[0])
