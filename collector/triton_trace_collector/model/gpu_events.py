"""A fault or a hang on the GPU, with what the analysis makes of it."""

from typing import Literal

import msgspec

from triton_trace_proto.code_line import CodeLine
from triton_trace_proto.gpu_events import GpuRecord

GpuRole = Literal["faulted", "hung", "fault_suspect", "hang_suspect"]  # the gravest first


class GpuEvent(GpuRecord, kw_only=True):
    """A recorded GPU fault or hang, with its job and process, and its description for display."""

    id: str  # of its trace
    job: str | None
    rank: int | None
    host: str | None
    process: str | None
    pid: int | None
    time_us: int
    imported: bool = False  # it came with a bundle
    # The analysis fills in the rest.
    kernel: str | None = None  # by the dump
    lines: list[CodeLine] = msgspec.field(default_factory=list)  # the user's line, then its callers
    title: str = ""
    details: list[str] = msgspec.field(default_factory=list)
    advice: str | None = None
