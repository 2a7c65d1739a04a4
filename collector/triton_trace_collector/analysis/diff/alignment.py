"""Pairs the lines of two listings that have the same shape, keeping their order.

This is patience diff, with lines also keyed by how their operands were computed. Lowered IR has thousands of lines of
one shape, among which a general diff picks any, and each wrong pick would show as changed operands at every use.
"""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from operator import attrgetter

from triton_trace_collector.analysis.diff.listing import Listing
from triton_trace_collector.analysis.jobs import grouped

Run = tuple[int, int, int]  # first line in each listing, and length
_LineKeys = Callable[[Listing], Sequence[Hashable]]  # a key for each line
_STRONGEST_FIRST: list[_LineKeys] = [attrgetter("deep_hashes"), attrgetter("shallow_hashes"), attrgetter("shapes")]
# Each level takes time in proportion to the text. What is still unpaired below the last counts as changed.
_LEVELS = 10


def align(a: Listing, b: Listing) -> list[Run]:
    """Return the runs of lines that the two listings have in common."""
    # A lowering leaves next to no line as it was, and those few are not worth hashing the whole text for.
    shared = set(a.shapes).intersection(b.shapes)
    rewritten = 100 * sum(map(shared.__contains__, a.shapes + b.shapes)) < len(a.shapes) + len(b.shapes)
    aligner = _Aligner(a, b, _STRONGEST_FIRST[-1:] if rewritten else _STRONGEST_FIRST)
    aligner.align(range(len(a.shapes)), range(len(b.shapes)), _LEVELS)
    return aligner.runs


class _Aligner:
    def __init__(self, a: Listing, b: Listing, line_keys: list[_LineKeys]) -> None:
        self.a, self.b, self.line_keys = a, b, line_keys
        self.runs: list[Run] = []

    def align(self, left: range, right: range, levels: int) -> None:
        a, b, runs = self.a, self.b, self.runs
        if not left or not right or not levels:
            return
        if len(left) == len(right) and a.shapes[left.start : left.stop] == b.shapes[right.start : right.stop]:
            _append_run(runs, (left.start, right.start, len(left)))
            return
        keys = self.line_keys[0](a), self.line_keys[0](b)
        head = _common_prefix_length(*keys, left, right)
        _append_run(runs, (left.start, right.start, head))
        left, right = left[head:], right[head:]
        tail = _common_prefix_length(*keys, left[::-1], right[::-1])
        left, right = left[: len(left) - tail], right[: len(right) - tail]
        i, j = left.start, right.start
        anchors = self._anchors(left, right)
        for run in anchors:
            self.align(range(i, run[0]), range(j, run[1]), levels - 1)
            _append_run(runs, run)
            i, j = run[0] + run[2], run[1] + run[2]
        if anchors:
            self.align(range(i, left.stop), range(j, right.stop), levels - 1)
        _append_run(runs, (left.stop, right.stop, tail))

    def _anchors(self, left: range, right: range) -> list[Run]:
        """Return the runs of lines that can be paired with confidence, trying the strongest key first."""
        a, b = self.a, self.b
        shared = set(a.shapes[left.start : left.stop]).intersection(b.shapes[right.start : right.stop])
        pairs: dict[int, int] = {}
        free_a, free_b = [i for i in left if a.shapes[i] in shared], [j for j in right if b.shapes[j] in shared]
        for equal_counts_only in (True, False):
            for keys in self.line_keys:
                if free_a and free_b:
                    others = grouped(free_b, keys(b).__getitem__)
                    for key, lines in grouped(free_a, keys(a).__getitem__).items():
                        # Pairing the lines of a key in order is safe when both sides have equally many.
                        if key in others and (len(lines) == len(others[key]) or not equal_counts_only):
                            pairs.update(zip(lines, others[key], strict=False))
                    taken = set(pairs.values())
                    free_a, free_b = [i for i in free_a if i not in pairs], [j for j in free_b if j not in taken]
            if pairs:
                break
        runs: list[Run] = []
        for i, j in _longest_increasing(sorted(pairs.items())):
            _append_run(runs, (i, j, 1))
        return runs


def _longest_increasing(pairs: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Return the longest subsequence of sorted pairs whose second items also increase."""
    tops: list[int] = []
    heights = []
    for _, j in pairs:
        height = bisect_left(tops, j)
        tops[height : height + 1] = (j,)
        heights.append(height)
    chosen, wanted = [], len(tops) - 1
    for pair, height in zip(reversed(pairs), reversed(heights), strict=True):
        if height == wanted:
            chosen.append(pair)
            wanted -= 1
    return chosen[::-1]


def _common_prefix_length(a: Sequence[Hashable], b: Sequence[Hashable], left: range, right: range) -> int:
    for count, (i, j) in enumerate(zip(left, right, strict=False)):
        if a[i] != b[j]:
            return count
    return min(len(left), len(right))


def _append_run(runs: list[Run], run: Run) -> None:
    """Append a run, or extend the last one if this one continues it."""
    if runs and runs[-1][0] + runs[-1][2] == run[0] and runs[-1][1] + runs[-1][2] == run[1]:
        runs[-1] = (runs[-1][0], runs[-1][1], runs[-1][2] + run[2])
    elif run[2]:
        runs.append(run)
