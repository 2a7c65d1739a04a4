"""Finds the loads and stores that are narrower than they could be, and what the compiler would have to know."""

from __future__ import annotations

import enum
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from triton_trace_proto.code.figures import Access, AccessKind, CodeFigures
from triton_trace_proto.code.graph import Value
from triton_trace_proto.code.mlir import Operation
from triton_trace_proto.code.symptoms import axis_info
from triton_trace_proto.code.symptoms.axis_info import CASTS, MULTIPLE, RESHAPES, Assumption, Claim
from triton_trace_proto.code.symptoms.values import Ttir, constant, inputs, made_by, sources
from triton_trace_proto.trials import changes
from triton_trace_proto.trials.changes import Change

_MAX_STEPS = 300_000  # values visited for one kernel: about two seconds
_DIVISIONS = ("arith.divsi", "arith.divui", "arith.shrsi", "arith.shrui")
_SMALLEST_SHARE = 0.1  # of the bytes of all the kernel's blocks
_SMALLEST_COPY_BYTES = 4  # Triton pipelines no narrower load on NVIDIA


class Obstacle(enum.Enum):
    """What keeps an access narrow."""

    POINTER = enum.auto()  # a pointer parameter that is not known to be on a 16-byte boundary
    STRIDE = enum.auto()  # this and the next two: a parameter or constant that is not known to be a multiple of 16
    OFFSET = enum.auto()
    MASK_BOUND = enum.auto()
    INNER_STRIDE = enum.auto()  # a factor between neighboring elements that is not known to be 1
    LOADED_OFFSET = enum.auto()  # a scalar offset or pointer that the kernel loads
    COMPARISON = enum.auto()  # a mask such as `i <= n`, which can change in the middle of any aligned run


class Cause(NamedTuple):
    """An obstacle, which is a parameter, a constant or the result of an operation."""

    obstacle: Obstacle
    parameter: int | None = None
    constant: int | None = None
    operation: Operation | None = None
    is_divided: bool = False  # the address or mask has a quotient of it

    @property
    def subject(self) -> tuple[int, int, int]:
        """What it is about, whatever the obstacle. Parameters sort first."""
        line = self.operation.line if self.operation else 0
        return line, self.constant or 0, self.parameter or 0


class Narrow(NamedTuple):
    """An access, and how wide it would be without its causes."""

    access: Access
    possible_bytes: int
    causes: list[Cause]
    can_be_tried: bool


@dataclass
class NarrowAccesses:
    """The narrow accesses of a kernel that have causes in common."""

    accesses: list[Narrow]  # the one that matters most first
    causes: list[Cause]
    is_major: bool  # it keeps a dot's load from being pipelined, or much of the data moves at a quarter of its width
    changes: tuple[Change, ...]  # that remove the causes. Empty if no trial can


def find_narrow_accesses(
    ttir: Ttir, figures: CodeFigures, constant_strides: Collection[int] = ()
) -> tuple[list[NarrowAccesses], bool]:
    """Return the groups of narrow accesses, and whether every access that has room to be wider was examined.

    A number in the IR counts as a tensor's stride, and not as a part of the algorithm, if it is in `constant_strides`.
    """
    groups: list[list[Narrow]] = []
    steps, is_complete = 0, True
    for access in sorted(filter(has_room, figures.accesses), key=_importance):
        nodes = ttir.nodes_at(access, [f"tt.{access.kind.value}"])
        if not nodes or not all(each.operands for each in nodes) or steps >= _MAX_STEPS:
            is_complete = False
            continue
        for node in nodes[:2]:  # The first copy of an unrolled loop has multiplied its stride by 0.
            search = _Search(ttir, access, node.operands, constant_strides)
            narrow = search.run()
            steps += search.steps
            if narrow and not _is_edge(narrow, figures):
                groups = _with_member(groups, narrow)
                break
    return [_describe(ttir, group, figures) for group in groups], is_complete


def _describe(ttir: Ttir, group: list[Narrow], figures: CodeFigures) -> NarrowAccesses:
    group.sort(key=lambda each: (_importance(each.access), -len(each.causes)))
    by_subject = {cause.subject: cause for each in reversed(group) for cause in each.causes}
    causes = [by_subject[subject] for subject in sorted(by_subject)]
    edits = [_change(ttir, cause) for cause in causes]
    removals = tuple(dict.fromkeys(filter(None, edits))) if all(edits) and group[0].can_be_tried else ()
    return NarrowAccesses(group, causes, _is_major(group, figures), removals)


def has_room(access: Access) -> bool:
    """Return whether a load or store is below 16 bytes wide, while a thread has more of its data than that width."""
    return access.kind is not AccessKind.ATOMIC and (access.width_bytes or MULTIPLE) < _widest(access)


def is_too_narrow_to_pipeline(access: Access, figures: CodeFigures) -> bool:
    """Return whether this is a load in a loop with a dot, which is not prefetched and is narrower than any that is."""
    is_waited_for = access.kind is AccessKind.LOAD and access.loop is not None and not access.prefetched
    is_tile = len(access.shape) > 1 and min(access.shape) > 1
    is_narrow = (access.width_bytes or MULTIPLE) < _SMALLEST_COPY_BYTES
    return is_waited_for and is_tile and is_narrow and any(dot.loop == access.loop for dot in figures.dots)


class _Search:
    """Looks for the fewest assumptions under which one access is as wide as it can get."""

    def __init__(self, ttir: Ttir, access: Access, operands: list[Value], constant_strides: Collection[int]) -> None:
        self.steps, self._constant_strides = 0, constant_strides
        self._ttir, self._access, self._pointer = ttir, access, operands[0]
        self._mask = operands[1:2] if access.kind is AccessKind.LOAD else operands[2:3]
        self._values = sources([self._pointer, *self._mask], lambda value: not axis_info.is_modelled(value))
        self._assumes_alignment = False
        self._known = axis_info.analyse(ttir, self._values)

    def run(self) -> Narrow | None:
        now = max(self._width([]), self._access.width_bytes or 0)
        if now >= _widest(self._access):
            return None
        candidates = self._candidates()
        contiguous = [[*candidates, each] for each in self._inner_strides()]
        if narrow := self._first_to_widen([candidates, *contiguous], now):
            return narrow
        # A block that runs down a column starts at any element, as its stride along the row is compiled in as 1.
        # Transposing the tensor changes both strides, which no trial can do.
        self._assumes_alignment = self._access.coalesced is False or bool(self._access.stride_parameters)
        return self._first_to_widen(contiguous, now) if self._assumes_alignment else None

    def _first_to_widen(self, attempts: list[list[Assumption]], now: int) -> Narrow | None:
        for assumptions in attempts:
            if (possible := self._width(assumptions)) > now:
                needed = list(assumptions)
                for each in reversed(assumptions):
                    if self._width(fewer := [other for other in needed if other != each]) == possible:
                        needed = fewer
                found = (self._cause(each, needed, possible) for each in needed)
                causes = list({cause.subject: cause for cause in found}.values())
                if not self._assumes_alignment or any(each.claim is Claim.ONE for each in needed):
                    return Narrow(self._access, possible, causes, can_be_tried=not self._assumes_alignment)
        return None

    def _candidates(self) -> list[Assumption]:
        """Return all that might help, with what is easiest to change first."""
        types = {value: self._ttir.type_of(value) for value in self._values if value in self._known}
        odd = [each for each in types if self._known[each].axis(0).divisibility < MULTIPLE]
        multiples = [
            *(each for each in odd if each.parameter is not None and types[each].integer_bits != 1),
            *(each for each in odd if (constant(each) or 0) > MULTIPLE),
            *(each for each in odd if made_by(each) in ("tt.load", "tt.int_to_ptr") and not types[each].shape),
        ]
        return [
            *(Assumption(each, Claim.MULTIPLE) for each in multiples),
            *(Assumption(each, Claim.UNIFORM) for each in types if self._includes_bound(each)),
        ]

    def _includes_bound(self, value: Value) -> bool:
        """Return whether this is a comparison such as `i <= last` or `i <= n - 1`, with one bound for all programs."""
        if not value.node or made_by(value) != "arith.cmpi" or len(inputs(value)) != 2:
            return False
        if not (order := {"le": 1, "gt": 1, "ge": -1, "lt": -1}.get(axis_info.predicate(value.node.operation))):
            return False
        indices, bound = inputs(value)[::order]
        parts = sources([bound], lambda each: not axis_info.is_modelled(each))
        is_fixed = all(each.parameter is not None or (each.node and axis_info.is_modelled(each)) for each in parts)
        return is_fixed and any(each.contiguity >= MULTIPLE for each in self._known[indices].axes)

    def _inner_strides(self) -> list[Assumption]:
        """Return the strides that multiply an index, with the likeliest to be the innermost first."""
        strides = {
            factor: (self._known[factor].axis(0).divisibility, shape[-1] == 1)
            for product, factor in self._factors()
            if (shape := self._ttir.type_of(product).shape) and factor in self._known
            if factor.parameter is not None or constant(factor) in self._constant_strides
        }
        return [Assumption(each, Claim.ONE) for each in sorted(strides, key=strides.__getitem__)]

    def _factors(self) -> Iterator[tuple[Value, Value]]:
        for product in (each for each in self._values if made_by(each) == "arith.muli"):
            for factor in inputs(product):
                while made_by(factor) in CASTS + RESHAPES and inputs(factor):
                    factor = inputs(factor)[0]
                yield product, factor

    def _width(self, assumptions: Collection[Assumption], *, masked: bool = True) -> int:
        """Return the bytes that one instruction could move under these assumptions."""
        self.steps += len(self._values)
        known, size = axis_info.analyse(self._ttir, self._values, assumptions), self._access.element_bytes or 1
        axes = known[self._pointer].axes if self._pointer in known else ()
        if not axes:
            return size
        inner = max(range(len(axes)), key=lambda at: (axes[at].contiguity, at))
        runs = [known.get(each, axis_info.Info()).axis(inner).constancy for each in self._mask if masked]
        aligned = MULTIPLE if self._assumes_alignment else max(axes[inner].divisibility // size, 1)
        elements = min(axes[inner].contiguity, aligned, *runs)
        return min(elements * size, _widest(self._access))

    def _cause(self, assumption: Assumption, needed: list[Assumption], possible: int) -> Cause:
        value, claim = assumption
        if value.node and constant(value) is None:
            obstacle = Obstacle.COMPARISON if claim is Claim.UNIFORM else Obstacle.LOADED_OFFSET
            return Cause(obstacle, operation=value.node.operation)
        if claim is Claim.ONE:
            obstacle = Obstacle.INNER_STRIDE
        elif self._ttir.type_of(value).is_pointer:
            obstacle = Obstacle.POINTER
        elif self._width([each for each in needed if each != assumption], masked=False) >= possible:
            obstacle = Obstacle.MASK_BOUND
        else:
            obstacle = Obstacle.STRIDE if any(factor is value for _, factor in self._factors()) else Obstacle.OFFSET
        dividends = [each for one in self._values if made_by(one) in _DIVISIONS for each in inputs(one)[:1]]
        is_divided = value in sources(dividends, lambda each: not axis_info.is_modelled(each))
        return Cause(obstacle, value.parameter, constant(value), is_divided=is_divided)


def _is_edge(narrow: Narrow, figures: CodeFigures) -> bool:
    """Return whether a masked access only handles the last block, beside a wider one without a mask for the others."""

    def moves(access: Access) -> tuple[object, ...]:
        return access.kind, access.parameter, access.shape

    twins = (each for each in figures.accesses if moves(each) == moves(narrow.access) and not each.masked)
    is_only_mask = all(cause.obstacle in (Obstacle.MASK_BOUND, Obstacle.COMPARISON) for cause in narrow.causes)
    return is_only_mask and any((each.width_bytes or 0) > (narrow.access.width_bytes or 0) for each in twins)


def _widest(access: Access) -> int:
    return min((access.elements_per_thread or 1) * (access.element_bytes or 1), MULTIPLE)


def _bytes(access: Access) -> int:
    return math.prod(access.shape) * (access.element_bytes or 0)


def _importance(access: Access) -> tuple[bool, bool, int]:
    return access.loop is None, access.kind is not AccessKind.LOAD, -_bytes(access)


def _with_member(groups: list[list[Narrow]], narrow: Narrow) -> list[list[Narrow]]:
    """Return the groups with one more access, which joins all that share a cause with it."""
    subjects = {cause.subject for cause in narrow.causes}
    related = [group for group in groups if any(cause.subject in subjects for each in group for cause in each.causes)]
    return [*(group for group in groups if group not in related), [*(a for group in related for a in group), narrow]]


def _is_major(group: list[Narrow], figures: CodeFigures) -> bool:
    if any(is_too_narrow_to_pipeline(each.access, figures) for each in group):
        return True
    quartered = sum(_bytes(each.access) for each in group if each.possible_bytes >= 4 * (each.access.width_bytes or 0))
    return quartered >= _SMALLEST_SHARE * sum(map(_bytes, figures.accesses))


def _change(ttir: Ttir, cause: Cause) -> Change | None:
    obstacle, parameter, number, operation, _ = cause
    if obstacle is Obstacle.INNER_STRIDE:  # A constant may have other uses, which a trial would change too.
        return None if parameter is None else changes.SetParameterToOne(parameter)
    if parameter is not None:
        return changes.SetParameterAttribute(parameter, "tt.divisibility", MULTIPLE)
    if number is not None:
        return changes.ReplaceInteger(number, number + -number % MULTIPLE)
    if operation and obstacle is Obstacle.LOADED_OFFSET and (place := ttir.module.place(operation)):
        return changes.DeclareMultiple(operation.name, place.line, ttir.module.column(operation))
    return None
