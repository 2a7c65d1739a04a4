"""Reads a GPU fault or hang from its span."""

from triton_trace_collector.base.attributes import Attributes
from triton_trace_collector.store.otlp.spans import is_id
from triton_trace_proto.gpu_events import MAX_SUSPECTS, GpuRecord
from triton_trace_proto.names import gpu_events as names

_MAX_SECONDS = 1e8


def read_record(known: Attributes) -> GpuRecord | None:
    """Return the span's GPU record, or None if it is absent or implausible: any sender may use our names."""
    record = known.json(names.RECORD, GpuRecord)
    if record is None or not 0 <= (record.seconds or 0) < _MAX_SECONDS:
        return None
    record.suspects = [suspect for suspect in record.suspects if is_id(suspect.compile_id, 32)][-MAX_SUSPECTS:]
    record.compile_id = record.compile_id if is_id(record.compile_id, 32) else None
    return record
