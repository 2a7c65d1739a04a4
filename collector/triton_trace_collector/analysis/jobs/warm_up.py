"""Which compiles and autotunings came after `mark("warm")`."""

from collections.abc import Iterable, Iterator

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.jobs import Mark
from triton_trace_collector.model.launches import Autotune

_WARM = "warm"


def after_warm_up(marks: Iterable[Mark], rows: Iterable[Compile]) -> Iterator[Compile]:
    """Yield the compiles of one job that began after their process marked "warm".

    The job notes that on each compile, also in a forked process. The marks settle the rest: a rank that makes none uses
    the job's last, and in records of version 0.1 Inductor's workers use their rank's. A restarted rank warms up anew.
    """
    warm_marks = sorted((mark for mark in marks if mark.name == _WARM), key=lambda mark: mark.time_us)
    if not warm_marks:
        yield from (row for row in rows if row.after_warm)
        return
    of_process = {mark.process: mark.time_us for mark in reversed(warm_marks)}
    of_rank = {mark.rank: of_process[mark.process] for mark in warm_marks}
    of_job = max(of_rank.values())
    for row in rows:
        warm = of_process.get(row.process)
        if warm is None and (row.frontend == "inductor" or row.rank not in of_rank):
            warm = of_rank.get(row.rank, of_job)
        if row.after_warm or (warm is not None and row.start_us >= warm):
            yield row


def was_tuned_after_warm_up(autotune: Autotune) -> bool:
    """Return whether it took time after the mark. A choice that Inductor restored is part of loading its graph."""
    return autotune.after_warm and not (autotune.cached and autotune.tuner == "inductor")
