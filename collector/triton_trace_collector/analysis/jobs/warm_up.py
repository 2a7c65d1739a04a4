"""Which compiles came after `mark("warm")`."""

from collections.abc import Iterable, Iterator

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.jobs import Mark

_WARM = "warm"


def after_warm_up(marks: Iterable[Mark], rows: Iterable[Compile]) -> Iterator[Compile]:
    """Yield the compiles of one job that began after their process marked "warm".

    A restarted rank is a new process, and warms up anew. Inductor's workers make no marks, and use their rank's. A rank
    that makes none uses the job's last.
    """
    warm_marks = sorted((mark for mark in marks if mark.name == _WARM), key=lambda mark: mark.time_us)
    if not warm_marks:
        return
    of_process = {mark.process: mark.time_us for mark in reversed(warm_marks)}
    of_rank = {mark.rank: of_process[mark.process] for mark in warm_marks}
    of_job = max(of_rank.values())
    for row in rows:
        warm = of_process.get(row.process)
        if warm is None and (row.frontend == "inductor" or row.rank not in of_rank):
            warm = of_rank.get(row.rank, of_job)
        if warm is not None and row.start_us >= warm:
            yield row
