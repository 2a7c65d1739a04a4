"""Finds the operations in TTGIR that take shared memory, and how long each holds it."""

from collections.abc import Iterator
from dataclasses import dataclass

from triton_trace_proto.code.mlir import Module, Operation, Region

ALLOC = "ttg.local_alloc"
# The users of a pipeliner's buffer: they pick one copy, free the buffer, or hand it to other warps.
_USES_OF_COPIES = ("ttg.memdesc_index", "ttg.memdesc_subview", "ttg.local_dealloc", "ttg.warp_specialize")


@dataclass(eq=False)
class Allocation:
    """An operation that takes shared memory, and the last IR line at which it holds that memory."""

    operation: Operation
    last_line: int  # of the IR; it holds its bytes from the operation's line to this one
    is_used_whole: bool = False  # so its first dimension is part of a tile, and no copy for each pipeline stage

    def is_live_at(self, line: int) -> bool:
        return self.operation.line <= line <= self.last_line


def allocations(module: Module) -> Iterator[Allocation]:
    """Yield the buffers and, once the pass that allocates has run, the operations that take scratch space."""
    for function in module.functions.values():
        for operation in function.walk():
            for region in operation.regions:
                yield from _allocations_in(region)


def _allocations_in(region: Region) -> list[Allocation]:
    """Return the allocations directly inside a region, with their lifetimes.

    As in Triton's allocator, a buffer lives until the end of the last operation that uses it or a view of it.
    """
    found: list[Allocation] = []
    viewed: dict[str, set[Allocation]] = {}  # by value
    blocks = {block.label: block for block in region if block.operations}
    for operation in (each for block in region for each in block.operations):
        inside = list(operation.walk())
        used = set[Allocation]()
        for user in inside:
            for name in user.operands:
                for allocation in viewed.get(name, ()):
                    used.add(allocation)
                    allocation.last_line = inside[-1].line
                    if name in allocation.operation.results and not user.name.startswith(_USES_OF_COPIES):
                        allocation.is_used_whole = True
        if operation.name == ALLOC or operation.integers("allocation.offset"):
            found.append(Allocation(operation, inside[-1].line))
        if operation.name == ALLOC:
            viewed |= {name: {found[-1]} for name in operation.results}
        elif used and any("memdesc" in each.text for each in operation.result_types):
            viewed |= dict.fromkeys(operation.results, used)
        for successor in operation.successors if len(region) > 1 else ():
            if target := blocks.get(successor.label):
                passed = zip(target.arguments, successor.operands, strict=False)
                viewed |= {argument.name: viewed[name] for argument, name in passed if name in viewed}
                _extend_over_loop(found, target.operations[0].line, operation.line)
    return found


def _extend_over_loop(found: list[Allocation], start: int, end: int) -> None:
    """Keep the buffers that a loop of branches uses, and that were made before it, until its end."""
    for allocation in found:
        if allocation.operation.line < start <= allocation.last_line < end:
            allocation.last_line = end
