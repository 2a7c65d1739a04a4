"""Finds the passes whose differences between two compiles are still there in the final TTGIR.

Operations are counted by name, inside loops and outside them. A count that differs at the end is put down to the step
since which it has differed without a break.
"""

from collections import Counter
from collections.abc import Iterator, Sequence

from triton_trace_collector.model.reader import HasAttachments
from triton_trace_collector.model.texts import OperationCount, Version
from triton_trace_proto.code.graph import LOOPS
from triton_trace_proto.code.mlir import MlirError, Module, Operation

_WITHOUT_COST = ("arith.constant", "ub.poison", "scf.yield")

Key = tuple[str, bool]  # an operation's name, and whether it is in a loop


def differing_counts(reader: HasAttachments, before: Version, after: Version) -> dict[Key, OperationCount]:
    """Return the operations of which two texts have different numbers, or none if a text is not readable MLIR."""
    try:
        old, new = (_count(reader.attachment(version.digest)) for version in (before, after))
    except MlirError:
        return {}
    return {
        key: OperationCount(name=key[0], in_loop=key[1], before=old[key], after=new[key])
        for key in sorted(old | new, key=lambda key: (not key[1], -abs(new[key] - old[key]), key[0]))
        if old[key] != new[key]
    }


def origins(reader: HasAttachments, steps: Sequence[tuple[Version, Version]]) -> dict[int, list[OperationCount]]:
    """Return the counts that differ after the last step, by the index of the step since which they have differed."""
    final = differing_counts(reader, *steps[-1])
    since = dict.fromkeys(final, len(steps) - 1)
    unbroken = set(final)
    for index in reversed(range(len(steps) - 1)):
        if not unbroken:
            break
        unbroken &= differing_counts(reader, *steps[index]).keys()
        since |= dict.fromkeys(unbroken, index)
    return {index: [final[key] for key in final if since[key] == index] for index in sorted(set(since.values()))}


def _count(mlir: bytes) -> Counter[Key]:
    module = Module(mlir.decode(errors="replace"))
    return Counter(key for operation in module.operations for key in _keys(operation, in_loop=False))


def _keys(operation: Operation, in_loop: bool) -> Iterator[Key]:
    if operation.name not in _WITHOUT_COST:
        yield operation.name, in_loop
    for region in operation.regions:
        for block in region:
            for inner in block.operations:
                yield from _keys(inner, in_loop or operation.name in LOOPS)
