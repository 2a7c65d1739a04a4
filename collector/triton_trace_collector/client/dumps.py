"""Imports a CUDA core dump. It is read on this machine, and only what was read goes to the store."""

import os

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.analysis.report.gpu import finding_of
from triton_trace_collector.bundle.gpu_spans import spans_of_event
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.dump_import import DumpImport
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto.cuda import core_dump, elf


def is_elf_file(path: str) -> bool:
    """Return whether this is a readable ELF file. A pipe is not read, since it would lose those bytes."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(len(elf.MAGIC)) == elf.MAGIC


def read_dump(path: str | os.PathLike[str]) -> core_dump.CoreDump:
    try:
        return core_dump.read(path)
    except elf.FormatError as error:
        raise TraceError(f"{os.fspath(path)} {error}.") from None
    except OSError as error:
        raise TraceError(f"Cannot read the core dump {os.fspath(path)}: {error.strerror}.") from None


def import_dump(traces: Queries, dump: core_dump.CoreDump, job: str | None) -> DumpImport:
    event = traces.place_dump(msgspec.json.encode(dump), job)
    already_here = event.job is not None and any(each.dump == dump for each in traces.gpu_events(event.job))
    if event.job is not None and not already_here:
        for refusal in traces.transport.send(ExportTraceServiceRequest(resource_spans=[spans_of_event(event)])):
            raise TraceError(refusal)
        # It may have joined the job's own record of the fault.
        event = traces.place_dump(msgspec.json.encode(dump), event.job)
    culprit = (
        msgspec.convert(traces.show(event.compile_id), Compile, from_attributes=True) if event.compile_id else None
    )
    return DumpImport(finding=finding_of([event]), dump=dump, compile=culprit, job=event.job, already_here=already_here)
