"""Finds the loads and stores that are narrower than they could be, and groups them by their causes."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

from triton_trace_proto.code.figures import Access, AccessKind, CodeFigures
from triton_trace_proto.code.symptoms.axis_info import MULTIPLE
from triton_trace_proto.code.symptoms.computed import Leaf
from triton_trace_proto.code.symptoms.values import Ttir
from triton_trace_proto.code.symptoms.width_search import Cause, Narrow, Obstacle, WidthSearch, widest_bytes
from triton_trace_proto.trials import changes
from triton_trace_proto.trials.changes import Change
from triton_trace_proto.trials.ttir_edits import Edit

_MAX_STEPS = 300_000  # values visited for one kernel: about two seconds
_SMALLEST_SHARE = 0.1  # of the bytes of all the kernel's blocks
_SMALLEST_COPY_BYTES = 4  # Triton pipelines no narrower load on NVIDIA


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
    found: dict[WidthSearch, Narrow] = {}
    steps, is_complete = 0, True
    for access in sorted(filter(has_room, figures.accesses), key=_importance):
        nodes = ttir.nodes_at(access, [f"tt.{access.kind.value}"])
        if not nodes or not all(each.operands for each in nodes) or steps >= _MAX_STEPS:
            is_complete = False
            continue
        for node in nodes[:2]:  # The first copy of an unrolled loop has multiplied its stride by 0.
            search = WidthSearch(ttir, access, node.operands, constant_strides)
            narrow = search.run()
            steps += search.steps
            if narrow and not _is_edge(narrow, figures):
                found[search] = narrow
                break
    # If one access needs D to be a multiple of 16, then D is also to blame for another one whose stride is H * D.
    causes = (cause for each in found.values() for cause in each.causes if not cause.operation)
    blamed = {Leaf(cause.parameter, cause.constant) for cause in causes}
    groups: list[list[Narrow]] = []
    for search, narrow in found.items():
        is_shared = any(each.computed and blamed.intersection(each.computed.leaves) for each in narrow.causes)
        groups = _with_member(groups, (is_shared and search.run(blamed)) or narrow)
    return [_describe(ttir, group, figures) for group in groups], is_complete


def _describe(ttir: Ttir, group: list[Narrow], figures: CodeFigures) -> NarrowAccesses:
    group.sort(key=lambda each: (_importance(each.access), -len(each.causes)))
    by_subject = {cause.subject: cause for each in reversed(group) for cause in each.causes}
    causes = [by_subject[subject] for subject in sorted(by_subject)]
    # Each access may compute the same expression for itself.
    removed = [*causes, *(cause for each in group for cause in each.causes if cause.computed)]
    removals = changes.together(_change(ttir, cause) for cause in removed) if group[0].can_be_tried else ()
    return NarrowAccesses(group, causes, _is_major(group, figures), removals)


def has_room(access: Access) -> bool:
    """Return whether a load or store is below 16 bytes wide, while a thread has more of its data than that width."""
    return access.kind is not AccessKind.ATOMIC and (access.width_bytes or MULTIPLE) < widest_bytes(access)


def is_too_narrow_to_pipeline(access: Access, figures: CodeFigures) -> bool:
    """Return whether this is a load in a loop with a dot, which is not prefetched and is narrower than any that is."""
    is_waited_for = access.kind is AccessKind.LOAD and access.loop is not None and not access.prefetched
    is_tile = len(access.shape) > 1 and min(access.shape) > 1
    is_narrow = (access.width_bytes or MULTIPLE) < _SMALLEST_COPY_BYTES
    return is_waited_for and is_tile and is_narrow and any(dot.loop == access.loop for dot in figures.dots)


def _is_edge(narrow: Narrow, figures: CodeFigures) -> bool:
    """Return whether a masked access only handles the last block, beside a wider one without a mask for the others."""

    def moves(access: Access) -> tuple[object, ...]:
        return access.kind, access.parameter, access.shape

    twins = (each for each in figures.accesses if moves(each) == moves(narrow.access) and not each.masked)
    is_only_mask = all(cause.obstacle in (Obstacle.MASK_BOUND, Obstacle.COMPARISON) for cause in narrow.causes)
    return is_only_mask and any((each.width_bytes or 0) > (narrow.access.width_bytes or 0) for each in twins)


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
    obstacle, parameter, number, operation, *_ = cause
    if operation and (cause.computed or obstacle is Obstacle.COMPARISON):
        return changes.EditOperation.of(
            Edit.MULTIPLE if cause.computed else Edit.EXCLUSIVE_BOUND, ttir.module, operation
        )
    if obstacle is Obstacle.INNER_STRIDE:  # A constant may have other uses, which a trial would change too.
        return None if parameter is None else changes.SetParameterToOne(parameter)
    if parameter is not None:
        return changes.SetParameterAttribute(parameter, "tt.divisibility", MULTIPLE)
    if number is not None:
        return changes.ReplaceInteger(number, number + -number % MULTIPLE)
    if operation and obstacle is Obstacle.LOADED_OFFSET and (place := ttir.module.place(operation)):
        return changes.DeclareMultiple(operation.name, place.line, ttir.module.column(operation))
    return None
