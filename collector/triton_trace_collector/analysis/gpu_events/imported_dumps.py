"""Finds the job, process and compile that a core dump from elsewhere belongs to."""

import glob
import re

import msgspec

from triton_trace_collector.analysis.gpu_events import binaries, describe, with_culprits
from triton_trace_collector.analysis.jobs import job_compiles
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_collector.model.reader import CompileFilter, Reader
from triton_trace_proto import ids
from triton_trace_proto.cuda.core_dump import CoreDump, is_cpp

_MAX_CANDIDATES = 500  # where no job is named
_MAX_NAME_PARTS = 8
_SAME_FAULT_US = 120 * 10**6  # between a dump and the job's own record of its fault


def place_dump(reader: Reader, dump: bytes, job: str | None = None) -> GpuEvent:
    """Match a parsed core dump (JSON) to a recorded compile. The event's `job` is None if no job was found."""
    try:
        read = msgspec.json.decode(dump, type=CoreDump)
    except msgspec.DecodeError as error:
        raise TraceError(f"dump is not what the core dump reader gives: {error}") from None
    rows = job_compiles(reader, job)[1] if job else _compiles_named(reader, read.kernel)
    events = reader.gpu_events({row.job for row in rows if row.job})
    if known := [event for event in events if event.dump == read]:
        (event,) = with_culprits(reader, known[:1])
    else:
        event = _new_event(reader, read, rows, [each for each in events if _may_be_same(each, read)], job is not None)
    describe(reader, event)
    return event


def _new_event(reader: Reader, dump: CoreDump, rows: list[Compile], faults: list[GpuEvent], in_job: bool) -> GpuEvent:
    """Make the event for a dump that is not stored yet. If just one recorded fault fits, it gives rank and process."""
    written_us = (dump.written_s or 0) * 10**6
    suspects = {suspect.compile_id for fault in faults for suspect in fault.suspects}
    named = [row for row in rows if row.id in suspects or binaries.may_be_named(row.kernel, dump.kernel or "")]
    # Many jobs can have one binary. The likeliest is the last that began before the dump was written.
    named.sort(key=lambda row: (row.id in suspects, not row.imported, row.start_us < written_us + 10**6, row.start_us))
    culprit = binaries.BinaryFinder(reader).find(dump, named[::-1][: None if in_job else _MAX_CANDIDATES])
    job = culprit.job if culprit else rows[-1].job if in_job else None
    faults = [fault for fault in faults if fault.job == job]
    fault = faults[0] if len(faults) == 1 else None  # Ranks share binaries, so only its fault tells the dump's rank.
    return GpuEvent(
        kind="gpu_fault" if dump.exception else "gpu_hang",
        dump=dump,
        dump_imported=True,
        compile_id=culprit.id if culprit else None,
        id=ids.derived_trace_id("dump", job, dump),
        job=job,
        rank=fault.rank if fault else None,
        host=fault.host if fault else None,
        process=fault.process if fault else None,
        pid=fault.pid if fault else None,
        time_us=written_us or (fault.time_us if fault else culprit.start_us if culprit else 0),
    )


def _may_be_same(event: GpuEvent, dump: CoreDump) -> bool:
    """Return whether a recorded fault that has no dump may be the one in this dump, by its device and time."""
    if event.kind != "gpu_fault" or event.dump or not dump.exception or event.device not in (None, dump.device):
        return False
    return dump.written_s is None or abs(event.time_us - dump.written_s * 10**6) < _SAME_FAULT_US


def _compiles_named(reader: Reader, symbol: str | None) -> list[Compile]:
    """The newest compiles whose kernel's name is the symbol, or its first words."""
    if not symbol or is_cpp(symbol):
        return []
    starts = [symbol[: end.start()] for end in re.finditer(r"(?<=[^_])_", symbol)][:_MAX_NAME_PARTS]
    filters = (CompileFilter(kernel=glob.escape(name), limit=_MAX_CANDIDATES) for name in (symbol, *starts))
    return [row for where in filters for row in reader.compiles(where)]
