"""A job at a glance. Its size depends on the job's kernels, not on its compiles or ranks."""

from typing import Literal

import msgspec

from triton_trace_collector.model.gpu_events import GpuRole
from triton_trace_collector.model.jobs import Mark
from triton_trace_collector.model.launches import Reading

BarKind = Literal["hit", "miss", "interpreted", "rejected", "running", "lost", "failed"]
KernelOrder = Literal[
    "kernel", "compiles", "cache_hits", "failed", "compile_ms", "registers", "spill_store_bytes", "shared_bytes",
    "launches", "gpu_total_ms",
]  # fmt: skip


class KernelRow(msgspec.Struct, kw_only=True):
    """The totals over all compiles of one kernel in a job."""

    kernel: str
    newest: str  # the id of its newest compile that the autotuner did not reject, if it has one
    compiles: int
    interpreted: int  # launches, which are listed among the compiles but not counted or timed as such
    cache_hits: int
    failed: int  # crashes included, rejected configs apart
    running: int
    lost: int
    compile_ms: float
    registers: int | None  # these three are the largest of any of its compiles
    spill_store_bytes: int | None
    shared_bytes: int | None
    launches: int | None
    launches_complete: bool
    gpu_total_ms: float | None
    gpu_reading: Reading | None  # the weakest kind that went into the total
    gpu_role: GpuRole | None  # the gravest among its compiles


class JobTotals(msgspec.Struct, kw_only=True):
    """The sums over all kernels of a job."""

    compiles: int
    interpreted: int
    cache_hits: int
    failed: int
    running: int
    lost: int
    compile_ms: float
    launches: int
    launches_complete: bool
    gpu_total_ms: float
    all_timed: bool  # no kernel that was launched is missing from `gpu_total_ms`

    @classmethod
    def of(cls, kernels: list[KernelRow]) -> "JobTotals":
        return cls(
            compiles=sum(row.compiles for row in kernels),
            interpreted=sum(row.interpreted for row in kernels),
            cache_hits=sum(row.cache_hits for row in kernels),
            failed=sum(row.failed for row in kernels),
            running=sum(row.running for row in kernels),
            lost=sum(row.lost for row in kernels),
            compile_ms=sum(row.compile_ms for row in kernels),
            launches=sum(row.launches or 0 for row in kernels),
            launches_complete=all(row.launches_complete for row in kernels),
            gpu_total_ms=sum(row.gpu_total_ms or 0.0 for row in kernels),
            all_timed=all(row.gpu_reading is not None for row in kernels if row.launches),
        )


class Bar(msgspec.Struct, array_like=True, gc=False):
    """One compile, or several of a kind that lie too close to draw apart. `id` and `kernel` are of the longest."""

    kind: BarKind
    start_us: int
    end_us: int
    count: int
    id: str
    kernel: str


class Lane(msgspec.Struct, kw_only=True):
    """One row of the timeline: the compiles of one rank, or of a range of ranks."""

    first_rank: int | None  # None for processes that have no rank
    last_rank: int | None
    bars: list[Bar]


class Timeline(msgspec.Struct, kw_only=True):
    start_us: int
    end_us: int
    lanes: list[Lane]
    marks: list[Mark]  # of each name, the first and the last


class JobOverview(msgspec.Struct, kw_only=True):
    job: str
    start_us: int
    end_us: int
    ranks: int
    pending: int  # compiles whose replay has not finished
    marks: int
    gpu_events: int  # faults, and hangs that have not ended
    kernel_count: int
    totals: JobTotals
    kernels: list[KernelRow]  # one page of those that fit the filter
    timeline: Timeline


class TextPlace(msgspec.Struct, kw_only=True):
    """A compile that has a text, and where. With no stage, the text is Python source."""

    id: str
    kernel: str
    job: str | None
    stage: str | None = None
    pass_index: int | None = None
    pass_name: str | None = None
