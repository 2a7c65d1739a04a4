"""Find 32-bit offset arithmetic that wraps in one launch of a kernel, from its TTIR, grid and scalars.

`accesses` turns the TTIR into expressions, `witnesses` searches them, and `casts` writes the fix into the source.
"""

from collections.abc import Sequence
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow.accesses import Accesses, Branch, list_accesses
from triton_trace_collector.analysis.code.overflow.expressions import Budget, OutOfSteps
from triton_trace_collector.analysis.code.overflow.witnesses import Box, Point, Search
from triton_trace_proto.code.mlir import MlirError, Module, Operation

STEPS = 1_500_000  # a few seconds
_MAX_DATA_BRANCHES = 8
_MAX_ROUNDS_OF_CASTS = 16


class Cast(NamedTuple):
    """A cast to 64 bits that the kernel needs."""

    operation: Operation  # which has to compute in 64 bits
    loop: Operation | None = None  # if that loop carries its result, the value must have 64 bits before the loop


class Overflow(NamedTuple):
    """A memory access with a wrapped offset: the program, iterations and lane that show it, and the casts to fix it."""

    access: Operation
    program_id: tuple[int, ...]
    is_first: bool  # it was shown that no program with a lower id has a witness
    iterations: list[tuple[Operation, int]]  # of the loops around the access, outermost first
    lane: tuple[int, ...]
    exact: int  # the result that does not fit
    casts: list[Cast]  # the first is the operation that has this result; together they leave no witness


class Verdict(NamedTuple):
    """The result of searching one launch for an overflow."""

    overflow: Overflow | None
    is_complete: bool  # false if the TTIR was not understood, or the search gave up


class _Round(NamedTuple):
    """One search of all the kernel's accesses, with some casts assumed to be made."""

    kernel: Accesses
    searches: list[Search]
    witnesses: dict[Search, Point]


def find_overflow(module: Module, grid: Sequence[int], arguments: Sequence[int | None], budget: Budget) -> Verdict:
    """Search one launch for a memory access whose 32-bit offset wraps, and for the casts that fix it.

    `arguments` has a value for each parameter of the TTIR's kernel; None for one that is no known integer.
    """
    if not grid or not all(0 < size < 1 << 31 for size in grid):  # no program runs
        return Verdict(None, True)

    def search(casts: list[Cast]) -> _Round:
        widened = {cast.operation for cast in casts}
        kernel = list_accesses(module, [*grid, 1, 1][:3], arguments, budget, widened)
        searches = [Search(access, budget) for access in kernel.accesses]
        return _Round(kernel, searches, {each: witness for each in searches if (witness := each.find()) is not None})

    overflow = None
    try:
        found = search([])
        overflow = _first_overflow(found)
        if overflow is None:
            return Verdict(None, not any(each.gave_up for each in found.searches))
        for _ in range(_MAX_ROUNDS_OF_CASTS):  # one wrap can hide another, so search as if the casts had been made
            overflow.casts.extend(cast for cast in _casts(found) if cast not in overflow.casts)
            found = search(overflow.casts)
            if all(cast in overflow.casts for cast in _casts(found)):
                break
    except (MlirError, OutOfSteps):
        return Verdict(overflow, False)
    return Verdict(overflow, not any(each.gave_up for each in found.searches))


def _first_overflow(found: _Round) -> Overflow | None:
    """Return the overflow with the lowest program id that happens whatever the tensors hold."""
    order = found.kernel.program_ids[::-1]  # as the GPU starts them: x counts fastest
    programs: dict[Search, tuple[int, ...]] = {}
    lowest: dict[Search, Point] = {}
    for search, witness in found.witnesses.items():
        certain = [program for each, program in programs.items() if not each.access.data_branches]
        if not certain or search.finds_before(order, min(certain)):
            lowest[search] = search.lowest(witness, order)
            programs[search] = tuple(lowest[search].get(each, 0) for each in order)
    for first, program in sorted(programs.items(), key=lambda pair: pair[1]):
        only = {each: (value, value) for each, value in zip(order, program, strict=True)}
        if first.access.data_branches:
            others = [each.access.data_branches for each in found.witnesses if each.find(only) is not None]
            if not _cover_all_data(others):
                continue
        return _describe(found, first, lowest[first], program[::-1], only)
    return None


def _cover_all_data(paths: list[frozenset[Branch]], depth: int = 0) -> bool:
    """Whether one of these paths is taken, whatever the data says at each branch."""
    if not all(paths):
        return True
    if not paths or depth == _MAX_DATA_BRANCHES:
        return False
    condition = min((branch.condition for branch in paths[0]), key=lambda each: each.number)
    sides = (Branch(condition, True), Branch(condition, False))
    return all(
        _cover_all_data([path - {taken} for path in paths if other not in path], depth + 1)
        for taken, other in (sides, sides[::-1])
    )


def _describe(found: _Round, search: Search, witness: Point, program_id: tuple[int, ...], only: Box) -> Overflow:
    """Build the `Overflow` for one program, at its lowest iterations and lane that wrap."""
    access = search.access
    witness = search.lowest(witness, [*(each.number for each in access.iterations), *access.lanes], only)
    wrap, exact = search.first_wrap(witness)
    return Overflow(
        access=access.operation,
        program_id=program_id,
        is_first=not any(each.gave_up for each in found.searches),
        iterations=[(each.loop, witness.get(each.number, 0)) for each in access.iterations],
        lane=tuple(witness.get(each, 0) for each in access.lanes),
        exact=exact,
        casts=[_cast(found, wrap.origin or access.operation)],
    )


def _casts(found: _Round) -> list[Cast]:
    """Return the casts that this round's witnesses call for."""
    wraps = [search.first_wrap(witness)[0].origin for search, witness in found.witnesses.items()]
    return [_cast(found, each) for each in dict.fromkeys([*wraps, *found.kernel.narrow_starts]) if each]


def _cast(found: _Round, operation: Operation) -> Cast:
    return Cast(operation, found.kernel.carried_by.get(operation))
