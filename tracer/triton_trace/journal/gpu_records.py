"""The journal records of GPU faults and hangs. They are stored like those of records.py."""

from collections.abc import Sequence
from typing import Any, TypedDict

from triton_trace.journal.records import Record


class CallSiteFields(TypedDict):
    file: str
    line: int
    function: str


class RecentLaunch(TypedDict):
    """The grid and integers are this launch's own. `call_sites` and `sample` come from other launches of its kernel."""

    compile_id: str
    kernel: str
    stream: int
    in_graph: bool
    grid: Sequence[int | None]  # None where the job passed a tensor
    integers: dict[str, int | None]
    call_sites: list[CallSiteFields]
    sample: dict[str, Any] | None  # grid and arguments, as in a launch span


class GpuEventRecord(Record):
    """The base of the records that list the latest launches."""

    id: str
    t: int
    launches: list[RecentLaunch]  # distinct ones, the latest first
    order: list[int]  # indices into `launches`, the oldest first
    finished: int  # so many at the start of `order` are known to have finished


class DriverError(TypedDict):
    code: int
    name: str
    message: str


class GpuFault(GpuEventRecord):
    """The GPU has faulted. A process writes at most one."""

    TYPE = "gpu_fault"
    error: DriverError
    device: int | None
    seen_at: CallSiteFields | None  # the job's line that got the exception, unless the tracer noticed first


class GpuHang(GpuEventRecord):
    """Work that was queued on `streams` before `t` is unfinished `seconds` later. It replaces one with the same id."""

    TYPE = "gpu_hang"
    seconds: float
    ended: bool  # the work finished after all, so `streams` is empty
    streams: list[int]
