"""Synthetic GPU faults and hangs, for the processes of spans.py."""

from triton_trace_proto import gpu_events
from triton_trace_proto.gpu_events import DriverError, GpuRecord, Suspect

ILLEGAL_ADDRESS = DriverError(700, "CUDA_ERROR_ILLEGAL_ADDRESS", "an illegal memory access was encountered")


def fault(process, *suspects, **fields):
    return _add(process, None, suspects, kind="gpu_fault", error=ILLEGAL_ADDRESS, **fields)


def hang(process, *suspects, id=None, seconds=10, ended=False):
    return _add(process, id, suspects, kind="gpu_hang", seconds=seconds, ended=ended)


def _add(process, trace_id, suspects, **fields):
    listed = [Suspect(compile_id=each.id, kernel=each.kernel, grid=[8, 1, 1]) for each in suspects]
    record, trace_id = GpuRecord(suspects=listed, **fields), trace_id or process.new_id()
    name, attributes = gpu_events.span_name(record), gpu_events.span_attributes(record)
    ms, error = (record.seconds or 0) * 1000, gpu_events.span_error(record)
    process.span(name, record.kind, trace_id, (), attributes, ms=ms, error=error)
    return trace_id
