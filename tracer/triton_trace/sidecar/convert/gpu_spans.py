"""Makes the spans of a process's GPU faults and hangs."""

from pathlib import Path
from typing import Any

from triton_trace.journal import Span, gpu_records, records
from triton_trace.sidecar.convert import gpu_dumps
from triton_trace_proto import gpu_events, ids
from triton_trace_proto.code_line import CodeLine
from triton_trace_proto.gpu_events import DriverError, GpuRecord, Suspect
from triton_trace_proto.names import common


class GpuSpans:
    """Makes the spans of one journal, whose name begins with the time when it was opened."""

    def __init__(self, trace_folder: str, journal_name: str) -> None:
        self._folder = trace_folder
        self._started_ns = int(opened) if (opened := journal_name.partition("-")[0]).isdecimal() else 0
        self._dump_read: Path | None = None
        self._tidied: Path | None = None

    def fault(self, process: records.Process, recorded: gpu_records.GpuFault) -> Span:
        record = GpuRecord(
            kind="gpu_fault",
            error=DriverError(**recorded.error),
            device=recorded.device,
            seen_at=_source_line(recorded.seen_at) if recorded.seen_at else None,
        )
        _add_suspects(record, _unfinished(recorded))
        if dump := self._find_dump(process):
            record = gpu_dumps.with_dump(record, dump)
            self._dump_read = dump if record.dump else None
        return _span(recorded.id, recorded.t, record)

    def hang(self, recorded: gpu_records.GpuHang) -> Span:
        """Returns a hang's span. Each report of one hang has the same id and a later end, and replaces the last."""
        record = GpuRecord(kind="gpu_hang", seconds=recorded.seconds, ended=recorded.ended)
        launches = _unfinished(recorded)
        _add_suspects(record, [launch for launch in launches if launch["stream"] in recorded.streams] or launches)
        return _span(recorded.id, recorded.t, record)

    def at_exit(self, process: records.Process) -> Span | None:
        """Returns a span for an ended process's core dump, if it left one that has not been read yet."""
        if self._dump_read or not (dump := self._find_dump(process)):
            return None
        record, self._dump_read = gpu_dumps.with_dump(GpuRecord(kind="gpu_fault"), dump), dump
        if record.dump and record.dump.exception is None:
            record.kind = "gpu_hang"
        return _span(ids.derived_trace_id(dump.name), gpu_dumps.written_ns(dump), record)

    def tidy(self, process: records.Process) -> None:
        """Makes the dump that was read private, and removes old ones. Call it once the spans are durable."""
        if self._dump_read and self._dump_read != self._tidied:
            self._tidied = self._dump_read
            gpu_dumps.tidy(self._folder, process.settings.max_disk, self._dump_read)

    def _find_dump(self, process: records.Process) -> Path | None:
        name = f"{process.resource.get(common.HOST_NAME)}.{process.resource.get(common.PROCESS_PID)}"
        return gpu_dumps.find(self._folder, name, self._started_ns)


def _span(trace_id: str, start_ns: int, record: GpuRecord) -> Span:
    return Span(
        gpu_events.span_name(record),
        trace_id,
        ids.span_id(trace_id),
        None,
        start_ns,
        start_ns + int((record.seconds or 0) * 1e9),
        gpu_events.span_attributes(record),
        links=[(suspect.compile_id, ids.span_id(suspect.compile_id)) for suspect in record.suspects],
        error=gpu_events.span_error(record),
    )


def _unfinished(recorded: gpu_records.GpuEventRecord) -> list[gpu_records.RecentLaunch]:
    return [recorded.launches[index] for index in recorded.order[recorded.finished :]]


def _add_suspects(record: GpuRecord, launches: list[gpu_records.RecentLaunch]) -> None:
    last_of_each: dict[str, gpu_records.RecentLaunch] = {}
    for launch in reversed(launches):
        last_of_each.setdefault(launch["compile_id"], launch)
    in_order = list(last_of_each.values())[::-1]
    record.suspects = [_suspect(launch) for launch in in_order[-gpu_events.MAX_SUSPECTS :]]
    record.earlier_kernels = list(dict.fromkeys(launch["kernel"] for launch in in_order[: -gpu_events.MAX_SUSPECTS]))


def _suspect(launch: gpu_records.RecentLaunch) -> Suspect:
    arguments = launch["sample"]["arguments"] if launch["sample"] else []
    return Suspect(
        compile_id=launch["compile_id"],
        kernel=launch["kernel"],
        in_graph=launch["in_graph"],
        grid=list(launch["grid"]),
        integers=dict(launch["integers"]),
        sampled={each["name"]: _argument_text(each) for each in arguments if each["name"] not in launch["integers"]},
        call_sites=[_source_line(site) for site in launch["call_sites"]],
    )


def _argument_text(argument: dict[str, Any]) -> str:
    if "value" in argument:
        return repr(argument["value"])
    return f"{argument.get('dtype', 'pointer')}{argument.get('shape', '')}"


def _source_line(site: gpu_records.CallSiteFields) -> CodeLine:
    # A path that is not UTF-8 has lone surrogates, which JSON cannot hold.
    file = site["file"].encode(errors="backslashreplace").decode()
    return CodeLine(file=file, line=site["line"], function=site["function"])
