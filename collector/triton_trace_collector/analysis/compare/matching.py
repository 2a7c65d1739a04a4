"""Pairs each variant of a kernel in one job with its counterpart in another.

Triton's hash changes with its version, so variants are matched by what the user chose: the kernel's name, its
arguments, its tuning options and any other option in which its variants differ.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field

from triton_trace_collector.analysis.compare.variants import Kernels, Side
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.differences import differences, distance

# What is left after exact matches is paired by trying all pairs, so only when few are left.
_MAX_PAIRS_TRIED = 400

Pairs = list[tuple[Side, Side]]


@dataclass
class Matching:
    """A variant that has a counterpart only in a stale run of the other job is both paired and added, or removed."""

    pairs: Pairs = field(default_factory=list)
    removed: list[Side] = field(default_factory=list)
    added: list[Side] = field(default_factory=list)


def match(before: Kernels, after: Kernels) -> Matching:
    found = Matching()
    for kernel in {**before, **after}:
        _match_kernel(before.get(kernel, []), after.get(kernel, []), found)
    return found


def baseline(side: Side, before: Kernels) -> Side | None:
    """The variant that an added one is measured against: the most similar one that compiled, of the newest runs."""
    candidates = [
        other
        for other in before.get(side.variant.compile.kernel, [])[::-1][:_MAX_PAIRS_TRIED]
        if other.variant.compile.status == "ok" and side.variant.is_same_kernel(other.variant)
    ]
    return min(candidates, key=lambda other: (other.run.stale, distance(other.facets, side.facets)), default=None)


def _match_kernel(old: list[Side], new: list[Side], found: Matching) -> None:
    """Current variants are paired first, so that a stale one never takes the counterpart of a newer one.

    Stale variants are still compared, since they may come from the same command with other arguments.
    """
    current_old, stale_old = ([side for side in old if side.run.stale == stale] for stale in (False, True))
    current_new, stale_new = ([side for side in new if side.run.stale == stale] for stale in (False, True))
    pairs: Pairs = []
    removed, added = _pair(current_old, current_new, pairs)
    counterparts = dict(pairs)
    left_old, left_new = _pair_same([*stale_old, *removed], [*stale_new, *added], pairs)
    # A stale variant that `before` still has shares its counterpart with the variant that came in its place.
    shared: Pairs = []
    _pair_same(list(counterparts), [side for side in left_new if side.run.stale], shared)
    left_new = [side for side in left_new if all(side is not paired for _, paired in shared)]
    added += [counterparts[side] for side, _ in shared]
    left_old, left_new = _pair_nearest(left_old, left_new, pairs)
    found.pairs += [*pairs, *shared]
    found.removed += dict.fromkeys([*removed, *left_old])
    found.added += dict.fromkeys([*added, *left_new])


def _pair(old: list[Side], new: list[Side], pairs: Pairs) -> tuple[list[Side], list[Side]]:
    """Adds to `pairs`, and returns what is left of each list."""
    return _pair_nearest(*_pair_same(old, new, pairs), pairs)


def _pair_same(old: list[Side], new: list[Side], pairs: Pairs) -> tuple[list[Side], list[Side]]:
    for key in (_hash, _choices_and_source, _choices_alone):
        old, new = _pair_equal(old, new, key, pairs)
    return old, new


def _hash(side: Side) -> Hashable:
    return side.variant.compile.hash or id(side)


def _choices_alone(side: Side) -> Hashable:
    return tuple(side.choices.values())


def _choices_and_source(side: Side) -> Hashable:
    return _choices_alone(side), *(function.digest for function in side.variant.inputs.functions[:1])


def _pair_equal(
    old: list[Side], new: list[Side], key: Callable[[Side], Hashable], pairs: Pairs
) -> tuple[list[Side], list[Side]]:
    waiting = grouped(reversed(old), key)
    left = []
    for side in new:
        if others := waiting.get(key(side)):
            pairs.append((others.pop(), side))
        else:
            left.append(side)
    return [side for others in waiting.values() for side in others], left


def _pair_nearest(old: list[Side], new: list[Side], pairs: Pairs) -> tuple[list[Side], list[Side]]:
    """A variant whose block size or target changed still has a counterpart; the result says what differs."""
    if len(old) * len(new) > _MAX_PAIRS_TRIED:
        return old, new
    ranked = sorted(
        (len(differences(a.variant, b.variant)), distance(a.facets, b.facets), i, j)
        for i, a in enumerate(old)
        for j, b in enumerate(new)
        if b.variant.is_same_kernel(a.variant)
    )
    free_old, free_new = dict(enumerate(old)), dict(enumerate(new))
    for _, _, i, j in ranked:
        if i in free_old and j in free_new:
            pairs.append((free_old.pop(i), free_new.pop(j)))
    return list(free_old.values()), list(free_new.values())
