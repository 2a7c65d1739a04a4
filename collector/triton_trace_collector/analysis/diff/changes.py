"""The lines in which two texts differ. There are none only if one is the other with its names changed consistently."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import compress, pairwise
from operator import ne

from triton_trace_collector.analysis.diff.alignment import Run, align
from triton_trace_collector.analysis.diff.listing import Listing
from triton_trace_collector.model.texts import Change

_OPERATION = re.compile(rb"(?:[^=]* = )?([^ <(]*)")
_CONSTANT = re.compile(rb"\0 = (?:arith\.constant|ub\.poison|llvm\.mlir\.(?:constant|undef|poison|zero))\b")


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    removed: int
    added: int
    ignored_before: list[tuple[int, int]]
    ignored_after: list[tuple[int, int]]


def compare(a: Listing, b: Listing) -> Comparison:
    runs = align(a, b)
    gaps = list(_gaps(runs, a, b))
    moved_a, moved_b = _moved_aliases(a, b, gaps)
    gaps = _merge(gaps + [(range(i, i + 1), range(j, j + 1)) for i, j in _Renaming(a, b, runs, gaps).broken()])
    changes, removed, added = [], 0, 0
    for left, right in gaps:
        before = [a.numbers[i] for i in left if i not in moved_a]
        after = [b.numbers[j] for j in right if j not in moved_b]
        if before or after:
            changes.append(Change(*_extent(a, left, before), *_extent(b, right, after)))
            removed, added = removed + len(before), added + len(after)
    return Comparison(changes, removed, added, _ignored(a, moved_a), _ignored(b, moved_b))


def equivalent(a: Listing, b: Listing) -> bool:
    return len(a.shapes) == len(b.shapes) and set(a.shapes) == set(b.shapes) and not compare(a, b).changes


_Gap = tuple[range, range]


class _Renaming:
    """Which name of `a` became which of `b`. Paired lines settle that for the names that they define."""

    def __init__(self, a: Listing, b: Listing, runs: list[Run], gaps: list[_Gap]) -> None:
        self.a, self.b, self.runs = a, b, runs
        self.to_b, self.to_a = [-1] * len(a.sites), [-1] * len(b.sites)
        for left, right in map(self._names, runs):
            self.to_b[left.start : left.stop], self.to_a[right.start : right.stop] = right, left
        self.opposite = {i: j for left, right in gaps for i, j in zip(left, right, strict=False)}
        self.gone = {a.shapes[i] for left, _ in gaps for i in left}
        self.new = {b.shapes[j] for _, right in gaps for j in right}

    def broken(self) -> list[tuple[int, int]]:
        """The paired lines whose operands do not correspond."""
        lines: dict[tuple[int, int], None] = {}
        for left, right in map(self._names, self.runs):
            sites_a, sites_b = self.a.sites[left.start : left.stop], self.b.sites[right.start : right.stop]
            differs = list(map(ne, map(self.to_b.__getitem__, sites_a), sites_b))
            for index in compress(range(len(left)), differs):
                if not self._corresponds(sites_a[index], sites_b[index]):
                    lines[self.a.line_of(left[index]), self.b.line_of(right[index])] = None
        return list(lines)

    def _names(self, run: Run) -> tuple[range, range]:
        i, j, length = run
        a, b = self.a.offsets, self.b.offsets
        return range(a[i], a[i + length]), range(b[j], b[j + length])

    def _corresponds(self, s: int, t: int) -> bool:
        """A name whose definition is shown as changed or moved may take any one successor that is plausible."""
        a, b = self.a, self.b
        partner_s, partner_t = self.to_b[s], self.to_a[t]
        if partner_s == t:
            return True
        i, j = a.line_of(s), b.line_of(t)
        if _CONSTANT.match(a.shapes[i]) and a.ancestries[i] == b.ancestries[j]:
            return True
        if (partner_s >= 0 and b.sites[partner_s] == partner_s) or (partner_t >= 0 and a.sites[partner_t] == partner_t):
            return False
        if not self._plausible(i, j, s, t):
            return False
        self.to_b[s], self.to_a[t] = t, s
        return True

    def _plausible(self, i: int, j: int, s: int, t: int) -> bool:
        a, b = self.a, self.b
        if s - a.offsets[i] != t - b.offsets[j] and (a.names[s] != b.names[t] or a.names[s].isdigit()):
            return False
        shape_a, shape_b = a.shapes[i], b.shapes[j]
        if shape_a == shape_b:
            return True
        if shape_a in self.new or shape_b in self.gone or _CONSTANT.match(shape_a):
            return False
        return _operation(shape_a) == _operation(shape_b) or (self.opposite.get(i) == j and i not in a.aliases)


def _operation(shape: bytes) -> bytes:
    match = _OPERATION.match(shape)
    return match[1] if match else shape


def _moved_aliases(a: Listing, b: Listing, gaps: list[_Gap]) -> tuple[set[int], set[int]]:
    """Aliases are printed in the order of their numbers, so to renumber them is to move their definitions."""
    left = [i for lines, _ in gaps for i in lines if i in a.aliases]
    right = [j for _, lines in gaps for j in lines if j in b.aliases]
    if not left or not right:
        return set(), set()
    both = {a.ancestries[i] for i in left} & {b.ancestries[j] for j in right}
    return {i for i in left if a.ancestries[i] in both}, {j for j in right if b.ancestries[j] in both}


def _gaps(runs: list[Run], a: Listing, b: Listing) -> Iterator[_Gap]:
    for (i, j, length), (next_i, next_j, _) in pairwise([(0, 0, 0), *runs, (len(a.shapes), len(b.shapes), 0)]):
        if i + length < next_i or j + length < next_j:
            yield range(i + length, next_i), range(j + length, next_j)


def _merge(gaps: list[_Gap]) -> list[_Gap]:
    merged: list[_Gap] = []
    for left, right in sorted(gaps, key=lambda gap: (gap[0].start, gap[1].start)):
        if merged and merged[-1][0].stop == left.start:
            last_left, last_right = merged.pop()
            left, right = range(last_left.start, left.stop), range(last_right.start, right.stop)
        merged.append((left, right))
    return merged


def _extent(listing: Listing, lines: range, numbers: list[int]) -> tuple[int, int]:
    if numbers:
        return numbers[0], numbers[-1] + 1
    place = listing.numbers[lines.start - 1] + 1 if lines.start else 1
    return place, place


def _ignored(listing: Listing, moved: set[int]) -> list[tuple[int, int]]:
    numbers = [number for line, number in enumerate(listing.numbers) if line not in moved] if moved else listing.numbers
    return [(low + 1, high) for low, high in pairwise([0, *numbers, listing.total + 1]) if high > low + 1]
