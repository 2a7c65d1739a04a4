"""Finds the lines in which two listings differ. Renaming values consistently is not a change."""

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
    """Return the changed line ranges: lines without a counterpart, and paired lines whose operands differ."""
    runs = align(a, b)
    gaps = list(_unpaired_ranges(runs, a, b))
    moved_a, moved_b = _moved_aliases(a, b, gaps)
    gaps = _merge_adjacent(
        gaps + [(range(i, i + 1), range(j, j + 1)) for i, j in _NameMapping(a, b, runs, gaps).mismatched_lines()]
    )
    changes, removed, added = [], 0, 0
    for left, right in gaps:
        before = [a.numbers[i] for i in left if i not in moved_a]
        after = [b.numbers[j] for j in right if j not in moved_b]
        if before or after:
            changes.append(Change(*_line_range(a, left, before), *_line_range(b, right, after)))
            removed, added = removed + len(before), added + len(after)
    return Comparison(changes, removed, added, _ignored_ranges(a, moved_a), _ignored_ranges(b, moved_b))


def equivalent(a: Listing, b: Listing) -> bool:
    """Return whether two listings differ only in the names of their values."""
    return len(a.shapes) == len(b.shapes) and set(a.shapes) == set(b.shapes) and not compare(a, b).changes


_Gap = tuple[range, range]


class _NameMapping:
    """Maps the value names of listing `a` to those of `b`, starting from the definitions on paired lines."""

    def __init__(self, a: Listing, b: Listing, runs: list[Run], gaps: list[_Gap]) -> None:
        self.a, self.b, self.runs = a, b, runs
        self.to_b, self.to_a = [-1] * len(a.defined_at), [-1] * len(b.defined_at)
        for left, right in map(self._names, runs):
            self.to_b[left.start : left.stop], self.to_a[right.start : right.stop] = right, left
        self.opposite = {i: j for left, right in gaps for i, j in zip(left, right, strict=False)}
        self.gone = {a.shapes[i] for left, _ in gaps for i in left}
        self.new = {b.shapes[j] for _, right in gaps for j in right}

    def mismatched_lines(self) -> list[tuple[int, int]]:
        """Return the paired lines whose operands are different values."""
        lines: dict[tuple[int, int], None] = {}
        for left, right in map(self._names, self.runs):
            definitions_a = self.a.defined_at[left.start : left.stop]
            definitions_b = self.b.defined_at[right.start : right.stop]
            differs = list(map(ne, map(self.to_b.__getitem__, definitions_a), definitions_b))
            for index in compress(range(len(left)), differs):
                if not self._corresponds(definitions_a[index], definitions_b[index]):
                    lines[self.a.line_of(left[index]), self.b.line_of(right[index])] = None
        return list(lines)

    def _names(self, run: Run) -> tuple[range, range]:
        i, j, length = run
        a, b = self.a.offsets, self.b.offsets
        return range(a[i], a[i + length]), range(b[j], b[j + length])

    def _corresponds(self, s: int, t: int) -> bool:
        """Return whether definition `s` of `a` became `t` of `b`. An unpaired one is mapped at its first use."""
        a, b = self.a, self.b
        partner_s, partner_t = self.to_b[s], self.to_a[t]
        if partner_s == t:
            return True
        i, j = a.line_of(s), b.line_of(t)
        if _CONSTANT.match(a.shapes[i]) and a.deep_hashes[i] == b.deep_hashes[j]:
            return True
        if (partner_s >= 0 and b.defined_at[partner_s] == partner_s) or (
            partner_t >= 0 and a.defined_at[partner_t] == partner_t
        ):
            return False
        if not self._may_be_same_value(i, j, s, t):
            return False
        self.to_b[s], self.to_a[t] = t, s
        return True

    def _may_be_same_value(self, i: int, j: int, s: int, t: int) -> bool:
        a, b = self.a, self.b
        if s - a.offsets[i] != t - b.offsets[j] and (a.names[s] != b.names[t] or a.names[s].isdigit()):
            return False
        shape_a, shape_b = a.shapes[i], b.shapes[j]
        if shape_a == shape_b:
            return True
        if shape_a in self.new or shape_b in self.gone or _CONSTANT.match(shape_a):
            return False
        return _operation_name(shape_a) == _operation_name(shape_b) or (
            self.opposite.get(i) == j and i not in a.aliases
        )


def _operation_name(shape: bytes) -> bytes:
    match = _OPERATION.match(shape)
    return match[1] if match else shape


def _moved_aliases(a: Listing, b: Listing, gaps: list[_Gap]) -> tuple[set[int], set[int]]:
    """Return the alias definitions in each listing that only moved, as they do when aliases are renumbered."""
    left = [i for lines, _ in gaps for i in lines if i in a.aliases]
    right = [j for _, lines in gaps for j in lines if j in b.aliases]
    if not left or not right:
        return set(), set()
    both = {a.deep_hashes[i] for i in left} & {b.deep_hashes[j] for j in right}
    return {i for i in left if a.deep_hashes[i] in both}, {j for j in right if b.deep_hashes[j] in both}


def _unpaired_ranges(runs: list[Run], a: Listing, b: Listing) -> Iterator[_Gap]:
    for (i, j, length), (next_i, next_j, _) in pairwise([(0, 0, 0), *runs, (len(a.shapes), len(b.shapes), 0)]):
        if i + length < next_i or j + length < next_j:
            yield range(i + length, next_i), range(j + length, next_j)


def _merge_adjacent(gaps: list[_Gap]) -> list[_Gap]:
    merged: list[_Gap] = []
    for left, right in sorted(gaps, key=lambda gap: (gap[0].start, gap[1].start)):
        if merged and merged[-1][0].stop == left.start:
            last_left, last_right = merged.pop()
            left, right = range(last_left.start, left.stop), range(last_right.start, right.stop)
        merged.append((left, right))
    return merged


def _line_range(listing: Listing, lines: range, numbers: list[int]) -> tuple[int, int]:
    """Return the original line numbers of a change as (start, end), or an empty range where it would be."""
    if numbers:
        return numbers[0], numbers[-1] + 1
    place = listing.numbers[lines.start - 1] + 1 if lines.start else 1
    return place, place


def _ignored_ranges(listing: Listing, moved: set[int]) -> list[tuple[int, int]]:
    """Return the (start, end) ranges of original lines that are not compared."""
    numbers = [number for line, number in enumerate(listing.numbers) if line not in moved] if moved else listing.numbers
    return [(low + 1, high) for low, high in pairwise([0, *numbers, listing.total + 1]) if high > low + 1]
