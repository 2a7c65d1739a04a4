"""What to fix first in a job."""

import msgspec

from triton_trace_collector.model.findings import Finding, FindingKind
from triton_trace_collector.model.launches import Reading


class KernelTime(msgspec.Struct, kw_only=True):
    """The GPU time of all variants of one kernel."""

    kernel: str
    gpu_total_ms: float  # estimated from sampled launches
    launches: int
    reading: Reading  # the weakest kind that went into it: held or exact
    compile_id: str  # the variant with the most time


class Report(msgspec.Struct, kw_only=True):
    """The answer of `report`: a job's totals and its ranked findings."""

    job: str
    compiles: int
    cache_hits: int
    kernels: int
    ranks: int
    compile_seconds: float  # summed over ranks
    findings: list[Finding] = []  # by severity, then by time lost, then by kind and size
    omitted: dict[FindingKind, int] = {}  # findings that rank below the listed ones of their kind
    gpu_time: list[KernelTime] = []  # most first
    examined: list[str] = []  # the records that the findings come from, such as "8 compiles"
    notes: list[str] = []  # what the report could not see
