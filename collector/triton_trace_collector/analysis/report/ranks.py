"""Work that was done more than once, and ranks that kept the others waiting."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator

from triton_trace_collector.analysis.recompiles.differences import Variant
from triton_trace_collector.analysis.recompiles.why import cache_reason
from triton_trace_collector.analysis.report.view import JobView, examples, few, rank_words, seconds
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.report import Finding

_STRAGGLER_RATIO = 1.5
_STRAGGLER_SECONDS = 0.5


def duplicates(view: JobView) -> Iterator[Finding]:
    """One finding for the job, since one cure serves all its kernels."""
    made = (
        [row for row in rows if row.status == "ok" or row.stage == "load"]
        for rows in view.misses_by_hash.values()
        if len(rows) > 1
    )
    costs = [(seconds(rows[1:]), rows) for rows in made if len(rows) > 1]
    if not costs:
        return
    costs.sort(key=lambda cost: cost[0], reverse=True)
    lost, repeats = defaultdict[str, float](float), Counter[str]()
    for cost, rows in costs:
        lost[rows[0].kernel] += cost
        repeats[rows[0].kernel] += len(rows) - 1
    kernels = sorted(lost, key=lost.__getitem__, reverse=True)
    ranks = {row.rank for _, rows in costs for row in rows} - {None}
    pair = costs[0][1][:2]
    inputs = view.reader.inputs([row.id for row in pair])
    reason = cache_reason(*(Variant(row, inputs[row.id]) for row in pair))
    what = f"kernel, {kernels[0]}" if len(kernels) == 1 else counted(len(kernels), "kernel")
    who = counted(len(ranks), "rank") if len(ranks) > 1 else "The job"
    lines = [f"{name}: {counted(repeats[name], 'repeated compile')}, {duration(lost[name] * 1000)}" for name in kernels]
    yield Finding(
        kind="duplicate",
        title=f"{who} compiled the same {what}{'' if len(ranks) > 1 else ' more than once'}",
        kernel=kernels[0] if len(kernels) == 1 else None,
        seconds_lost=sum(lost.values()),
        count=repeats.total(),
        details=[*few(lines), f"In the costliest case, {reason.after}."],
        advice=reason.advice,
        compiles=examples([rows[1] for _, rows in costs]),
    )


def stragglers(view: JobView) -> Iterator[Finding]:
    totals = {rank: seconds(rows) for rank, rows in view.by_rank.items() if rank is not None}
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
                f"{counted(len(alone), 'compile')} ({duration(seconds(alone) * 1000)}) missed the cache only here"
            )
        details.append(f"the longest is {rows[0].kernel} ({duration(rows[0].duration_ms)})")
        yield Finding(
            kind="straggler",
            title=f"{rank_words([rank]).capitalize()} straggles: {duration((total - typical) * 1000)} more in compiles",
            name=str(rank),
            seconds_lost=total - typical,
            count=len(misses),
            details=details,
            compiles=examples(rows),
        )
