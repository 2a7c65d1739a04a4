"""Findings about kernels that became slower while the job ran."""

from collections.abc import Iterator
from operator import attrgetter

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.report.job_view import JobView, example_ids, first_few, format_ranks
from triton_trace_collector.base.units import counted, duration
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import Slowdown


def find_slowdowns(view: JobView) -> Iterator[Finding]:
    """Yield a finding for each set of ranks on which kernels slowed down, since they likely share one cause."""
    slowed = [(row, row.slowdown) for row in view.rows if row.slowdown]
    slowed.sort(key=lambda pair: pair[1].factor, reverse=True)
    places = grouped((row for row, _ in slowed), attrgetter("kernel"))
    alike = grouped(places, lambda kernel: frozenset(row.rank for row in places[kernel]))
    ranks = {kernel: among for among, kernels in alike.items() for kernel in kernels}  # one object compares at once
    for (among, lasts), pairs in grouped(slowed, lambda pair: (ranks[pair[0].kernel], not pair[1].end_us)).items():
        yield _finding(pairs, lasts=lasts, has_other_ranks=len(among) < len(view.ms_by_rank))


def _finding(slowed: list[tuple[Compile, Slowdown]], *, lasts: bool, has_other_ranks: bool) -> Finding:
    rows, factor = [row for row, _ in slowed], slowed[0][1].factor
    kernels, ranks = {row.kernel for row in rows}, format_ranks(row.rank for row in rows)
    what = rows[0].kernel if len(kernels) == 1 else counted(len(kernels), "kernel")
    title = f"{what} began to take {'up to ' * (len(rows) > 1)}{factor:.1f} times as long{ranks and ' on '}{ranks}"
    where = "Compare that GPU with the job's others" if has_other_ranks else "Look at the GPU"
    return Finding(
        kind="slowdown",
        severity="warning" if lasts else "info",
        title=title if lasts else f"{title}, and recovered",
        kernel=rows[0].kernel if len(kernels) == 1 else None,
        name=ranks or None,
        size=factor,
        count=len(rows),
        details=first_few(_describe(*pair) for pair in slowed),
        advice=(
            f"{where}: `nvidia-smi -q -d PERFORMANCE` shows throttling. Other work on the "
            "GPU, or tensors whose contents make more work, can also be the cause."
        )
        if lasts
        else None,
        compiles=example_ids(rows),
    )


def _describe(row: Compile, slowdown: Slowdown) -> str:
    place = ", ".join(filter(None, [format_ranks([row.rank]), row.host]))
    text = f"{row.kernel}{place and f' ({place})'}: "
    text += f"{duration(slowdown.usual_us / 1000)} → {duration(slowdown.slow_us / 1000)}"
    text += f", {duration(max(slowdown.start_us - row.start_us, 0) / 1000)} after its compile"
    return text + (f", for {duration((slowdown.end_us - slowdown.start_us) / 1000)}" if slowdown.end_us else "")
