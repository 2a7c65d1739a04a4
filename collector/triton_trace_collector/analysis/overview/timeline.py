"""Lays out a job's compiles as bars, in lanes by rank."""

from collections.abc import Collection, Iterable, Sequence
from operator import attrgetter

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.jobs import Mark
from triton_trace_collector.model.overview import Bar, BarKind, Lane

MOST_LANES = 32
MOST_SEPARATE_BARS = 4000
_COLUMNS = 400  # when bars are merged, a gap narrower than one column is closed
_MOST_MARKS = 40


class _LaneBars:
    """The bars of one lane, both one for each compile and merged."""

    def __init__(self, ranks: Sequence[int | None]) -> None:
        self.ranks = ranks
        self.separate: list[Bar] = []
        self.merged: list[Bar] = []
        # Only compiles of one kind merge, so that a failure stays visible.
        self.newest: dict[BarKind, Bar] = {}
        self.longest_ms: dict[BarKind, float] = {}  # of the compiles in each newest bar


class Lanes:
    """The lanes of some ranks, to which compiles are added oldest first. If ranks are many, neighbours share one."""

    def __init__(self, ranks: Collection[int | None], width_us: int) -> None:
        numbered = sorted(rank for rank in ranks if rank is not None)
        per_lane = max(-(-len(numbered) // MOST_LANES), 1)
        self._lanes = [_LaneBars(numbered[at : at + per_lane]) for at in range(0, len(numbered), per_lane)]
        self._lanes += [_LaneBars([None])] if None in ranks else []
        self._lane_of = {rank: lane for lane in self._lanes for rank in lane.ranks}
        self._gap_us = width_us // _COLUMNS
        self._room = MOST_SEPARATE_BARS if per_lane == 1 else -1  # for separate bars

    def add(self, each: Compile, end_us: int) -> None:
        """Draw a compile, unless its rank has no lane."""
        lane = self._lane_of.get(each.rank)
        if lane is None:
            return
        kind = (each.cache or "miss") if each.status == "ok" else _kind_if_not_ok(each)
        if self._room >= 0:
            self._room -= 1
            lane.separate.append(Bar(kind, each.start_us, end_us, 1, each.id, each.kernel))
        bar = lane.newest.get(kind)
        if bar is None or each.start_us > bar.end_us + self._gap_us:
            bar = Bar(kind, each.start_us, end_us, 1, each.id, each.kernel)
            lane.newest[kind], lane.longest_ms[kind] = bar, each.duration_ms
            lane.merged.append(bar)
            return
        bar.count += 1
        if end_us > bar.end_us:
            bar.end_us = end_us
        if each.duration_ms > lane.longest_ms[kind]:
            bar.id, bar.kernel, lane.longest_ms[kind] = each.id, each.kernel, each.duration_ms

    def drawn(self) -> list[Lane]:
        """Return the lanes that have a compile. If there are many compiles, those close in time are one bar."""
        are_few = self._room >= 0
        return [
            Lane(first_rank=lane.ranks[0], last_rank=lane.ranks[-1], bars=lane.separate if are_few else lane.merged)
            for lane in self._lanes
            if lane.merged
        ]


def _kind_if_not_ok(each: Compile) -> BarKind:
    if each.rejected:
        return "rejected"
    return each.status if each.status in ("running", "lost") else "failed"


def first_and_last(marks: Iterable[Mark]) -> list[Mark]:
    """Keep the first and the last mark of each name."""
    names = grouped(sorted(marks, key=attrgetter("time_us")), attrgetter("name"))
    return [mark for same in names.values() for mark in (same[:1] + same[1:][-1:])][:_MOST_MARKS]
