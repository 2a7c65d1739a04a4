"""What a kernel keeps in shared memory."""

import msgspec

from triton_trace_collector.model.compiles import CodeLine
from triton_trace_collector.model.remedies import Remedy


class Buffer(msgspec.Struct, kw_only=True):
    """One allocation of shared memory, and the source line that it comes from."""

    operation: str  # ttg.local_alloc, or an operation that takes scratch space, such as ttg.convert_layout
    bytes: int | None  # None for scratch space, whose size the IR does not state
    offset: int | None = None  # known once the passes are; buffers that never live together share an offset
    shape: list[int] = []  # of one copy
    dtype: str | None = None
    copies: int = 1  # a pipelined loop keeps several
    variable: str | None = None  # the user's name for the value
    source: CodeLine | None = None  # for a helper that returns the value or serves several buffers, the helper's call


class SharedMemory(msgspec.Struct, kw_only=True):
    """A compile's shared memory, broken down by buffer, with advice on how to need less."""

    compile_id: str
    total_bytes: int | None
    limit_bytes: int | None = None  # the device's, known when the load was refused
    buffers: list[Buffer] = []  # those in use together where the kernel needs the most, largest first
    reusing: list[Buffer] = []  # those that use the same bytes at other times, largest first
    advice: str | None = None
    remedy: Remedy | None = None
    checked: bool = False  # a trial showed that the advice makes the kernel fit
    note: str | None = None  # why the buffers are missing, or what the rest of the total is
