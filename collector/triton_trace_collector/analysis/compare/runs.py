"""Splits a job into its runs, and finds those that a later run repeated.

A name that the user gave can hold several commands, and several runs of one command, such as every CI run named
`patch`. A repeated run is stale: its compiles must not stand in for newer ones.
"""

import os
from collections.abc import Hashable
from dataclasses import dataclass

from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.names import common


@dataclass(eq=False)
class Run:
    """The compiles of one command, on all its ranks."""

    rows: list[Compile]
    command: Hashable
    start_us: int
    end_us: float
    stale: bool = False

    def follows(self, other: "Run") -> bool:
        """Return whether this run started after the other ended."""
        return self is not other and self.start_us >= other.end_us


def split(reader: Reader, rows: list[Compile]) -> list[Run]:
    """Split a job's compiles into runs, oldest first. Only one rank's run ids are read: there may be thousands."""
    processes = grouped((row for row in rows if row.frontend != "interpreter"), lambda row: (row.process, row.rank))
    ranks = sorted(grouped(processes.values(), lambda process: process[0].rank or 0).values(), key=len, reverse=True)
    if not ranks:
        return []
    lead, *others = ranks
    ids = [_run_id(reader, process[0]) for process in lead] if len(lead) > 1 else [None]
    by_id = {
        run_id: _run(reader, [row for _, process in pairs for row in process])
        for run_id, pairs in grouped(zip(ids, lead, strict=True), lambda pair: pair[0]).items()
    }
    runs = list(by_id.values())
    for rank in others:
        for position, process in enumerate(rank):
            run = by_id[ids[position]] if len(rank) == len(lead) else _nearest_in_time(runs, process[0].start_us)
            run.rows += process
    return runs


def mark_stale(runs: list[Run], other_job: list[Run]) -> None:
    """Mark as stale each run of which a later run compiled some of the same kernels.

    The later run must be of the same command if the other job has that command too. Otherwise the command may just
    have been renamed, or given another flag.
    """
    shared_commands = {run.command for run in other_job}
    kernels = {run: {row.kernel for row in run.rows} for run in runs}
    newest: dict[tuple[Hashable, str], Run] = {}  # by command, or None for any, and kernel
    for run in sorted(runs, key=lambda run: run.start_us):
        newest.update({(command, kernel): run for command in (run.command, None) for kernel in kernels[run]})
    for run in runs:
        command = run.command if run.command in shared_commands else None
        run.stale = any(newest[command, kernel].follows(run) for kernel in kernels[run])


def _run(reader: Reader, rows: list[Compile]) -> Run:
    # Arguments are recorded without their values, so the calling file distinguishes `pytest a.py` from `pytest b.py`.
    first = reader.detail(rows[0].id)
    files = (*first.command[1:2], first.call_site.file if first.call_site else "")
    command = (*map(os.path.basename, files), *first.command[2:])
    return Run(rows, command, rows[0].start_us, max(row.start_us + row.duration_ms * 1000 for row in rows))


def _run_id(reader: Reader, row: Compile) -> str | None:
    """Return the run id that the compile's process recorded, or else the process's own id."""
    for group in reader.spans(row.id).resource_spans:
        resource = {pair.key: pair.value.string_value for pair in group.resource.attributes}
        if resource.get(common.PROCESS_ID) == row.process and resource.get(common.RUN_ID):
            return resource[common.RUN_ID]
    return row.process


def _nearest_in_time(runs: list[Run], time_us: int) -> Run:
    return min(runs, key=lambda run: max(run.start_us - time_us, time_us - run.end_us, 0))
