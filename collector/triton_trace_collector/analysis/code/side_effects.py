"""Find the arguments for which running a kernel twice gives another result than running it once."""

import enum
from collections.abc import Callable, Mapping
from typing import NamedTuple

from triton_trace_collector.analysis.code.dataflow import Access, Dataflow, Effect

_MAX_MOVES = 64


class Change(enum.Enum):
    """How a kernel changes a tensor, so that a second run gives another result."""

    ACCUMULATES = enum.auto()  # with an atomic, into a tensor that it does not read
    UPDATES = enum.auto()  # writes what it computed from the old value
    OVERWRITES = enum.auto()  # uses the old value, and then replaces it


class SideEffect(NamedTuple):
    """A write that makes a second run differ, and the load of the old value, if there is one."""

    change: Change
    write: Access
    load: Access | None = None


class SideEffects(NamedTuple):
    by_argument: dict[str, SideEffect]
    is_complete: bool  # false if there is a write that may or may not be repeatable


def find_side_effects(
    flow: Dataflow, tensors: Mapping[str, str], elements: Callable[[], list[Dataflow]]
) -> SideEffects:
    """Return the arguments that a launch changes so that running it again gives another result.

    `tensors` gives arguments that are one tensor the same name. `elements` follows a few elements of the launch.
    """
    by_tensor: dict[str | None, list[Access]] = {}
    for access in flow.accesses:
        argument = access.pointer.argument
        by_tensor.setdefault(argument and tensors.get(argument, argument), []).append(access)
    is_complete = all(access.effect is Effect.LOAD for access in by_tensor.pop(None, []))
    found: dict[str, SideEffect] = {}
    for accesses in by_tensor.values():
        tensor = _Tensor(flow, accesses)
        effect = tensor.in_place_write() or tensor.accumulation()
        if not effect and (moves := tensor.moves()):
            samples = elements()
            effect = next((move for move in moves[:_MAX_MOVES] if _overlaps(move, samples)), None)
            is_complete &= effect is not None
        if effect:
            found[str(effect.write.pointer.argument)] = effect
    return SideEffects(found, is_complete)


def _overlaps(move: SideEffect, elements: list[Dataflow]) -> bool:
    """Return whether one of these elements loads from where another writes, as in a shift or a reversal."""
    loaded, written = set(), set()
    for element in elements:
        loads = {
            each.pointer.number for each in element.accesses if move.load and each.operation is move.load.operation
        }
        loaded |= loads
        written |= {each.pointer.number for each in element.accesses if each.operation is move.write.operation} - loads
    return not loaded.isdisjoint(written)


class _Tensor:
    """The accesses to one tensor."""

    def __init__(self, flow: Dataflow, accesses: list[Access]) -> None:
        self._flow, self._accesses = flow, accesses
        self._writes = [each for each in accesses if each.effect is not Effect.LOAD]
        own = set(accesses)
        # Stores of a value that does not depend on what the tensor held.
        self._fresh = {
            each
            for each in self._writes
            if each.effect is Effect.STORE and each.value and own.isdisjoint(each.value.sources)
        }
        # Loads that see what the tensor held before the launch.
        self._inputs = [
            each
            for each in accesses
            if self._writes
            and each.effect is Effect.LOAD
            and self._fresh.isdisjoint(each.earlier)
            and not self._reads_another_program(each)
        ]

    def in_place_write(self) -> SideEffect | None:
        """Return a write that updates or overwrites an address whose old value the kernel uses."""
        for load in self._inputs:
            later = self._accesses[self._accesses.index(load) :]
            writes = [each for each in _at(load, later) if each.value and each.effect is not Effect.LOAD]
            update = next((each for each in writes if each.value and load in each.value.transformed), None)
            if update and not any(_is_reset(each) and update in each.earlier for each in writes):
                return SideEffect(Change.UPDATES, update, load)
            fresh = next((each for each in writes if each in self._fresh), None)
            is_workspace = update or any(each.is_atomic for each in self._accesses)
            is_used = any(each.value and load in each.value.sources for each in self._flow.accesses)
            if fresh and is_used and not is_workspace:
                return SideEffect(Change.OVERWRITES, fresh, load)
        return None

    def accumulation(self) -> SideEffect | None:
        """Return an atomic that adds to the tensor, unless the kernel initializes it or uses it as a semaphore."""
        atomics = [each for each in self._writes if each.effect is Effect.ACCUMULATE]
        for atomic in atomics:
            same = _at(atomic, self._writes)
            is_initialized = not self._fresh.isdisjoint([*atomic.earlier, *same])
            # A semaphore is counted up and down again.
            steps = [each.value for each in _at(atomic, atomics) if each.value]
            may_go_down = len(steps) > 1 and not all(step.is_exact and step.number > 0 for step in steps)
            is_semaphore = may_go_down and not self._flow.tested.isdisjoint(_at(atomic, self._accesses))
            if not is_initialized and not is_semaphore:
                load = next((each for each in self._inputs if atomic not in each.earlier), None)
                return SideEffect(Change.UPDATES if load else Change.ACCUMULATES, atomic, load)
        return None

    def moves(self) -> list[SideEffect]:
        """Return the writes to one place of what was read from another. The two may or may not overlap."""
        return [
            SideEffect(Change.UPDATES, write, load)
            for load in self._inputs
            for write in self._writes
            if write.value and load in write.value.sources and load.pointer.number != write.pointer.number
        ]

    def _reads_another_program(self, load: Access) -> bool:
        """Return whether the programs take turns, and all but the first load the partial result of the one before."""
        takes_turns = any(access.is_atomic for access in self._flow.tested)
        flags = [flag for condition in load.conditions for flag in condition.sources]
        are_reset = all(any(map(_is_reset, _at(flag, self._flow.accesses))) for flag in flags)
        return takes_turns and bool(load.conditions) and are_reset


def _at(access: Access, others: list[Access]) -> list[Access]:
    """Return those of `others` that have the same address."""
    return [other for other in others if other.pointer.number == access.pointer.number]


def _is_reset(access: Access) -> bool:
    """Return whether the access stores zero."""
    return access.effect is Effect.STORE and access.value is not None and access.value.is_zero
