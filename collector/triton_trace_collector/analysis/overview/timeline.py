"""Lays out a job's compiles as bars, in lanes by rank."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import Brief
from triton_trace_collector.model.jobs import Mark
from triton_trace_collector.model.overview import Bar, BarKind, Lane

MOST_LANES = 32
MOST_SEPARATE_BARS = 4000
_COLUMNS = 400  # when bars are merged, a gap narrower than one column is closed
_MOST_MARKS = 40


@dataclass(slots=True)
class _Run:
    """Compiles of one kind that lie too close to draw apart. Kinds never merge, so that a failure stays visible."""

    kind: BarKind
    start_us: int
    end_us: int
    longest: Brief
    count: int = 1

    def bar(self) -> Bar:
        return Bar(self.kind, self.start_us, self.end_us, self.count, self.longest.id, self.longest.kernel)


class _LaneRuns:
    """The compiles of one lane, both one by one and merged."""

    def __init__(self, ranks: Sequence[int | None]) -> None:
        self.ranks = ranks
        self.separate: list[_Run] = []
        self.merged: list[_Run] = []
        self.newest: dict[BarKind, _Run] = {}


class Lanes:
    """The lanes of some ranks, to which compiles are added oldest first. If ranks are many, neighbours share one."""

    def __init__(self, ranks: Collection[int | None], width_us: int) -> None:
        numbered = sorted(rank for rank in ranks if rank is not None)
        per_lane = max(-(-len(numbered) // MOST_LANES), 1)
        self._lanes = [_LaneRuns(numbered[at : at + per_lane]) for at in range(0, len(numbered), per_lane)]
        self._lanes += [_LaneRuns([None])] if None in ranks else []
        self._lane_of = {rank: lane for lane in self._lanes for rank in lane.ranks}
        self._gap_us = width_us // _COLUMNS
        self._room = MOST_SEPARATE_BARS if per_lane == 1 else -1  # for separate bars

    def add(self, each: Brief, end_us: int) -> None:
        """Draw a compile, unless its rank has no lane."""
        lane = self._lane_of.get(each.rank)
        if lane is None:
            return
        kind = each.cache if each.cache and each.status == "ok" else _rarer_kind(each)
        if self._room >= 0:
            self._room -= 1
            lane.separate.append(_Run(kind, each.start_us, end_us, each))
        run = lane.newest.get(kind)
        if run is None or each.start_us > run.end_us + self._gap_us:
            run = lane.newest[kind] = _Run(kind, each.start_us, end_us, each)
            lane.merged.append(run)
            return
        run.count += 1
        if end_us > run.end_us:
            run.end_us = end_us
        if each.duration_ms > run.longest.duration_ms:
            run.longest = each

    def drawn(self) -> list[Lane]:
        """Return the lanes that have a compile. If there are many compiles, those close in time are one bar."""
        are_few = self._room >= 0
        return [
            Lane(
                first_rank=lane.ranks[0],
                last_rank=lane.ranks[-1],
                bars=[run.bar() for run in (lane.separate if are_few else lane.merged)],
            )
            for lane in self._lanes
            if lane.merged
        ]


def _rarer_kind(each: Brief) -> BarKind:
    if each.status == "ok":
        return "interpreted" if each.frontend == "interpreter" else "miss"
    if each.rejected:
        return "rejected"
    return each.status if each.status in ("running", "lost") else "failed"


def first_and_last(marks: Iterable[Mark]) -> list[Mark]:
    """Keep the first and the last mark of each name."""
    names = grouped(sorted(marks, key=attrgetter("time_us")), attrgetter("name"))
    return [mark for same in names.values() for mark in (same[:1] + same[1:][-1:])][:_MOST_MARKS]
