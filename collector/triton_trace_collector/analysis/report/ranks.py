"""Findings about ranks: compiles that several of them repeated, and ranks that compiled much longer."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.recompiles.cache_misses import cache_miss_reason
from triton_trace_collector.analysis.recompiles.variants import gave_code, read_variants
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, total_seconds
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding

_STRAGGLER_RATIO = 1.5
_STRAGGLER_SECONDS = 0.5


def find_duplicate_compiles(view: JobView) -> Iterator[Finding]:
    """Yield one finding for all variants that were compiled more than once, since one fix serves them all."""
    explained = view.cache.explained
    made = (
        [first, *((row for row in others if row.id not in explained) if explained else others)]
        for rows in view.misses_by_hash.values()
        if len(rows) > 1
        for first, *others in grouped(filter(gave_code, rows), lambda row: row.instructions).values()
    )
    costs = [(total_seconds(rows[1:]), rows) for rows in made if len(rows) > 1]
    if not costs:
        return
    costs.sort(key=lambda cost: cost[0], reverse=True)
    lost, repeats = defaultdict[str, float](float), Counter[str]()
    for cost, rows in costs:
        lost[rows[0].kernel] += cost
        repeats[rows[0].kernel] += len(rows) - 1
    kernels = sorted(lost, key=lost.__getitem__, reverse=True)
    ranks = {row.rank for _, rows in costs for row in rows} - {None}
    reason = cache_miss_reason(*read_variants(view.reader, costs[0][1][:2]))
    what = f"kernel, {kernels[0]}" if len(kernels) == 1 else counted(len(kernels), "kernel")
    who = counted(len(ranks), "rank") if len(ranks) > 1 else "The job"
    lines = [f"{name}: {counted(repeats[name], 'repeated compile')}, {duration(lost[name] * 1000)}" for name in kernels]
    finding = Finding(
        kind="duplicate",
        severity="warning",
        title=f"{who} compiled the same {what}{'' if len(ranks) > 1 else ' more than once'}",
        kernel=kernels[0] if len(kernels) == 1 else None,
        seconds_lost=sum(lost.values()),
        count=repeats.total(),
        details=[*first_few(lines), f"In the costliest case, {reason.summary}."],
        advice=reason.advice,
        remedy=reason.remedy,
        compiles=example_ids([rows[1] for _, rows in costs]),
    )
    if all(_is_inductors_own_race(rows) for _, rows in costs):
        finding.severity, finding.advice, finding.remedy = "info", None, None
        finding.details.append("Inductor gave the same kernel to several of its workers at once.")
    yield view.charge(finding, [row for _, rows in costs for row in rows[1:]])


def _is_inductors_own_race(rows: list[Compile]) -> bool:
    """Return whether one rank's torch.compile made all of these at the same time, which no setting prevents."""
    first = rows[0]
    return all(
        (row.frontend, row.rank, row.host) == ("inductor", first.rank, first.host)
        and row.start_us < first.start_us + first.duration_ms * 1000
        for row in rows
    )


def find_stragglers(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each rank that spent much longer compiling than the median rank."""
    totals = {rank: ms / 1000 for rank, ms in view.ms_by_rank.items() if rank is not None}
    if len(totals) < 2:
        return
    typical = statistics.median_low(totals.values())
    for rank, total in totals.items():
        if total < max(typical * _STRAGGLER_RATIO, typical + _STRAGGLER_SECONDS):
            continue
        rows = sorted(view.by_rank[rank], key=lambda row: row.duration_ms, reverse=True)
        misses = [row for row in rows if row.cache != "hit"]
        alone = [row for row in misses if len(view.misses_by_hash.get(row.hash, ())) == 1]
        details = [f"{duration(total * 1000)} on {rows[0].host}, against {duration(typical * 1000)} on the median rank"]
        if alone:
            details.append(
                f"{counted(len(alone), 'compile')} ({duration(total_seconds(alone) * 1000)}) missed the cache only here"
            )
        details.append(f"the longest is {rows[0].kernel} ({duration(rows[0].duration_ms)})")
        finding = Finding(
            kind="straggler",
            severity="warning",
            title=f"Rank {rank} compiled {duration((total - typical) * 1000)} longer than the median",
            name=str(rank),
            seconds_lost=total - typical,
            count=len(misses),
            details=details,
            compiles=example_ids(rows),
        )
        excess_ms = (total - typical) * 1000
        for row in rows:  # the longest compiles make up the difference
            if excess_ms > 0:
                view.charge(finding, [row], each_ms=excess_ms)
                excess_ms -= row.duration_ms
        yield finding
