"""GPU faults and hangs: which compile is to blame, or which are suspects.

This is worked out at each read and never stored in a compile's row, so a hang that ends leaves no mark.
"""

import contextlib
import functools
from collections.abc import Collection, Iterable, Iterator, Sequence

from triton_trace_collector.analysis.gpu_events import binaries, wording
from triton_trace_collector.analysis.jobs import grouped
from triton_trace_collector.analysis.jobs.scheduler_ids import job_names
from triton_trace_collector.base.paging import newest_page
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import Brief, Compile, CompileDetail
from triton_trace_collector.model.gpu_events import GpuEvent, GpuRole
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_proto import backends
from triton_trace_proto.cuda.core_dump import display_name


def gpu_events(reader: Reader, job: str, *, limit: int | None = None, offset: int = 0) -> list[GpuEvent]:
    """A job's GPU faults and hangs, oldest first. A hang that has `ended` was only a stall."""
    events = with_culprits(reader, newest_page(reader.gpu_events(job_names(reader, job)), limit, offset))
    for event in events:
        describe(reader, event)
    return events


def describe(reader: Reader, event: GpuEvent) -> None:
    """Fill in the event's kernel, source lines, title, details and advice."""
    symbol = event.dump.kernel if event.dump else None
    culprit = _culprit(reader, event)
    event.kernel = culprit.kernel if culprit else display_name(symbol) if symbol else None
    event.lines = binaries.source_lines(reader, event.dump, culprit) if event.dump else []
    newest = reader.compiles(CompileFilter(job=event.job, limit=1)) if event.job else []
    on_amd = any(backends.of_target(row.target) == backends.HIP for row in newest)
    wording.fill_in(event, culprit, on_amd=on_amd)


def add_roles(reader: Reader, rows: Sequence[Compile]) -> list[GpuEvent]:
    """Sets each row's `gpu_role`, and returns the events that any of the rows has a role in."""
    events = open_events(reader, {row.job or "" for row in rows})
    by_id = {row.id: row for row in rows} if events else {}
    involved = []
    for event in events:
        own = [(by_id[id], role) for id, role in _roles(event).items() if id in by_id and by_id[id].job == event.job]
        for row, role in own:
            row.gpu_role = role
        if own:
            involved.append(event)
    return involved[::-1]


def with_roles(events: list[GpuEvent], rows: Iterator[Brief]) -> Iterator[Brief]:
    """Set the `gpu_role` of a job's rows as they are read, from its `open_events`."""
    roles = {id: role for event in events for id, role in _roles(event).items()}

    def with_role(row: Brief) -> Brief:
        row.gpu_role = roles.get(row.id)
        return row

    return map(with_role, rows) if roles else rows


def open_events(reader: Reader, jobs: Collection[str]) -> list[GpuEvent]:
    """Return the jobs' faults and the hangs that have not ended, with their culprits, the gravest last."""
    events = with_culprits(reader, [event for event in reader.gpu_events(jobs) if not event.ended])
    return sorted(events, key=lambda event: (event.compile_id is not None, event.kind == "gpu_fault"))


def add_events(reader: Reader, detail: CompileDetail) -> None:
    """Add to the compile the GPU faults and hangs that it caused or is a suspect in, each described."""
    detail.gpu_events = add_roles(reader, [detail])
    for event in detail.gpu_events:
        describe(reader, event)


def _culprit(reader: Reader, event: GpuEvent) -> CompileDetail | None:
    """Return the compile that the event blames, unless retention has removed it or it is of another job."""
    with contextlib.suppress(NotFoundError):
        if event.compile_id and (detail := reader.detail(event.compile_id)).job == event.job:
            return detail
    return None


def _roles(event: GpuEvent) -> dict[str, GpuRole]:
    """Return the role of the event's culprit, or else of each suspect, by compile id."""
    is_fault = event.kind == "gpu_fault"
    if event.compile_id:
        return {event.compile_id: "faulted" if is_fault else "hung"}
    return {suspect.compile_id: "fault_suspect" if is_fault else "hang_suspect" for suspect in event.suspects}


def with_culprits(reader: Reader, events: list[GpuEvent]) -> list[GpuEvent]:
    """Set each event's `compile_id` to the compile whose binary its core dump holds, and drop the other suspects.

    If no compile has that binary, the suspects that fit the dump's kernel name stay. The events are changed in place.
    """
    finder = binaries.BinaryFinder(reader)
    compiles_of = functools.cache(functools.partial(_JobCompiles, reader))
    for event in events:
        if event.dump is None or (symbol := event.dump.kernel) is None:
            continue
        if event.compile_id is None and event.job is not None:
            row = finder.find(event.dump, compiles_of(event.job).candidates(event, symbol))
            event.compile_id = row.id if row else None
        event.earlier_kernels = []
        event.suspects = [
            each
            for each in event.suspects
            if (each.compile_id == event.compile_id if event.compile_id else binaries.may_be_named(each.kernel, symbol))
        ]
    return events


class _JobCompiles:
    """A job's compiles, read once for the dumps of all its ranks."""

    def __init__(self, reader: Reader, job: str) -> None:
        self._by_id = {row.id: row for row in reader.skim(CompileFilter(job=job), Compile)}
        self._by_rank = grouped(self._by_id.values(), lambda row: row.rank)

    def candidates(self, event: GpuEvent, symbol: str) -> Iterator[Compile]:
        """Yield the compiles that may be the dump's kernel, the likeliest first: ranks can have equal binaries."""

        def likeliest_first(rows: Iterable[Compile]) -> list[Compile]:
            return sorted(
                rows, key=lambda row: (row.process == event.process, row.rank == event.rank, row.start_us, row.id)
            )[::-1]

        suspects = {suspect.compile_id for suspect in event.suspects}
        yield from likeliest_first(self._by_id[id] for id in suspects if id in self._by_id)
        # Other ranks are looked at only if the dump's own has no such binary.
        others = (row for row in self._by_id.values() if row.rank != event.rank)
        for rows in (self._by_rank.get(event.rank, ()), others):
            yield from likeliest_first(
                row for row in rows if row.id not in suspects and binaries.may_be_named(row.kernel, symbol)
            )
