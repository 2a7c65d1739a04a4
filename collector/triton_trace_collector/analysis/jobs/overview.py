"""Sums a job's compiles by kernel, and lays them out by rank."""

from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import get_args

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.gpu_events import GpuRole
from triton_trace_collector.model.jobs import Mark
from triton_trace_collector.model.launches import ACCURATE_READINGS
from triton_trace_collector.model.overview import Bar, BarKind, KernelOrder, KernelRow, Lane, Timeline
from triton_trace_collector.model.reader import SELDOM_READ

MOST_LANES = 32
MOST_SEPARATE_BARS = 4000
_COLUMNS = 400  # when bars are merged, a gap narrower than one column is closed
_MOST_MARKS = 40
# An overview needs none of these fields, which take half of a row's memory.
UNREAD = (
    *SELDOM_READ,
    *("hash", "recipe", "instructions", "autotune", "labels"),
    *("target", "host", "process", "frontend", "triton_version"),
)


def end_us(compile: Compile) -> int:
    return compile.start_us + int(compile.duration_ms * 1000)


def kernel_rows(compiles: Iterable[Compile], sort: KernelOrder | None = None) -> list[KernelRow]:
    """Sum the compiles of each kernel into one row. Sorted by a figure, the largest is first and the unknown last."""
    rows = [_kernel_row(kernel, group) for kernel, group in grouped(compiles, attrgetter("kernel")).items()]
    if sort == "kernel":
        rows.sort(key=attrgetter(sort))
    elif sort:
        rows.sort(key=lambda row: 1 if (value := getattr(row, sort)) is None else -value)
    return rows


def _kernel_row(kernel: str, group: list[Compile]) -> KernelRow:
    kept = [each for each in group if not each.rejected]
    not_ok = [each.status for each in kept if each.status != "ok"]
    launches = [each.launches for each in group if each.launches is not None]
    timed = [each for each in group if each.gpu_reading in ACCURATE_READINGS]
    readings = {each.gpu_reading for each in timed}
    roles = {each.gpu_role for each in group}
    return KernelRow(
        gpu_role=next((role for role in get_args(GpuRole) if role in roles), None),
        kernel=kernel,
        newest=(kept or group)[-1].id,
        compiles=len(group),
        cache_hits=[each.cache for each in group].count("hit"),
        failed=not_ok.count("failed") + not_ok.count("crashed"),
        running=not_ok.count("running"),
        lost=not_ok.count("lost"),
        compile_ms=sum([each.duration_ms for each in group]),
        registers=_largest({each.registers for each in kept}),
        spill_store_bytes=_largest({each.spill_store_bytes for each in kept}),
        shared_bytes=_largest({each.shared_bytes for each in kept}),
        launches=sum(launches) if launches else None,
        launches_complete={each.launches_complete for each in group} == {True},
        gpu_total_ms=sum([each.gpu_total_ms or 0.0 for each in timed]) if timed else None,
        gpu_reading=next((reading for reading in reversed(ACCURATE_READINGS) if reading in readings), None),
    )


def _largest(values: set[int | None]) -> int | None:
    return max((value for value in values if value is not None), default=None)


def timeline(compiles: Sequence[Compile], marks: Iterable[Mark], since_us: int, until_us: int) -> Timeline:
    """Lay out compiles, given oldest first, as bars in lanes by rank. Many ranks share lanes with their neighbours."""
    ranks = {each.rank for each in compiles}
    numbered = sorted(rank for rank in ranks if rank is not None)
    per_lane = max(-(-len(numbered) // MOST_LANES), 1)
    groups: list[Sequence[int | None]] = [numbered[at : at + per_lane] for at in range(0, len(numbered), per_lane)]
    if None in ranks:
        groups.append([None])
    place = {rank: index for index, group in enumerate(groups) for rank in group}
    merging = per_lane > 1 or len(compiles) > MOST_SEPARATE_BARS
    lanes = []
    for index, own in sorted(grouped(compiles, lambda each: place[each.rank]).items()):
        bars = _merged_bars(own, (until_us - since_us) // _COLUMNS) if merging else [_bar(each) for each in own]
        lanes.append(Lane(first_rank=groups[index][0], last_rank=groups[index][-1], bars=bars))
    visible = [mark for mark in marks if since_us <= mark.time_us <= until_us]
    return Timeline(start_us=since_us, end_us=until_us, lanes=lanes, marks=_first_and_last(visible))


def _bar_kind(compile: Compile) -> BarKind:
    if compile.status == "ok":
        return compile.cache or "miss"
    if compile.rejected:
        return "rejected"
    return "failed" if compile.status == "crashed" else compile.status


def _bar(compile: Compile) -> Bar:
    return Bar(_bar_kind(compile), compile.start_us, end_us(compile), 1, compile.id, compile.kernel)


def _merged_bars(compiles: list[Compile], gap_us: int) -> list[Bar]:
    """Merge compiles that are close in time into bars. Only those of one kind merge, so a failure stays visible."""
    bars: list[Bar] = []
    for group in grouped(compiles, _bar_kind).values():
        bar, longest_ms = None, 0.0
        for compile in group:
            if bar is None or compile.start_us > bar.end_us + gap_us:
                bar, longest_ms = _bar(compile), compile.duration_ms
                bars.append(bar)
                continue
            bar.count += 1
            if (end := end_us(compile)) > bar.end_us:
                bar.end_us = end
            if compile.duration_ms > longest_ms:
                bar.id, bar.kernel, longest_ms = compile.id, compile.kernel, compile.duration_ms
    return sorted(bars, key=lambda bar: bar.start_us)


def _first_and_last(marks: list[Mark]) -> list[Mark]:
    """Keep the first and the last mark of each name."""
    names = grouped(sorted(marks, key=attrgetter("time_us")), attrgetter("name"))
    return [mark for same in names.values() for mark in (same[:1] + same[1:][-1:])][:_MOST_MARKS]
