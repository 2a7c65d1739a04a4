"""The answer of `explain`: a compile's figures, and the findings about its code."""

from typing import Literal

import msgspec

from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import Reading
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.resources import Resources

Limit = Literal[
    "warps",  # the processor holds no more warps
    "programs",  # it holds no more programs, however small
    "registers",
    "shared_memory",
    "tensor_memory",
]


class Occupancy(msgspec.Struct, frozen=True, kw_only=True):
    """How many programs can run at once on one processor: an SM, or on AMD a compute unit or workgroup processor."""

    programs: int  # 0 if not even one fits
    warps: int
    max_warps: int
    fraction: float  # of `max_warps`
    limited_by: list[Limit]
    programs_by_limit: dict[Limit, int]  # how many each would allow by itself


class Bandwidth(msgspec.Struct, frozen=True, kw_only=True):
    """The memory bandwidth of launches that go through whole tensors, counting each byte once in each direction."""

    estimate: bool = True
    bytes_read: int
    bytes_written: int
    gpu_time_us: float  # the median of the launches
    reading: Reading
    launches: int  # with these sizes
    grid: list[int]
    gb_per_second: float
    peak_gb_per_second: float
    fraction: float  # of the peak


class Figures(CodeFigures, frozen=True, kw_only=True):
    """The figures of a compile's code, with what it takes of the GPU."""

    resources: Resources
    occupancy: Occupancy | None = None
    bandwidth: Bandwidth | None = None


class Explanation(msgspec.Struct, kw_only=True):
    id: str
    kernel: str
    target: str | None
    ttgir_pass: int | None = None  # if the job kept no TTGIR: the pass of replay whose output the evidence points into
    findings: list[Finding]  # the most severe first
    figures: Figures  # its `not_examined` also says what the findings could not cover
