"""What to fix first in a job."""

from typing import Literal

import msgspec

from triton_trace_collector.model.launches import Reading
from triton_trace_collector.model.shared_memory import SharedMemory

FindingKind = Literal[
    "failure",
    "stuck",
    "recompile",
    "after_warm",
    "slow_pass",
    "autotuning",
    "duplicate",
    "straggler",
    "autotune_disagreement",
    "spill",
    "warning",
    "shared_memory",
]


class Finding(msgspec.Struct, kw_only=True):
    kind: FindingKind
    title: str  # one line that stands alone
    kernel: str | None = None
    name: str | None = None  # the argument, option, variable, pass or rank that it is about
    seconds_lost: float | None = None  # summed over ranks; None where the data gives no time, as for spills
    count: int = 1  # of compiles; of ranks for an autotune disagreement
    details: list[str] = []
    advice: str | None = None
    snippet: str | None = None  # Python to paste
    compiles: list[str] = []  # a few ids to look at, the most telling first
    shared_memory: SharedMemory | None = None


class KernelTime(msgspec.Struct, kw_only=True):
    kernel: str
    gpu_total_ms: float  # estimated from sampled launches
    launches: int
    reading: Reading  # the weakest kind that went into it: held or exact
    compile_id: str  # the variant with the most time


class Report(msgspec.Struct, kw_only=True):
    job: str
    compiles: int
    cache_hits: int
    kernels: int
    ranks: int
    compile_seconds: float  # summed over ranks
    findings: list[Finding] = []  # failed and stuck compiles, then by time lost, then those without a time
    omitted: dict[FindingKind, int] = {}  # smaller findings that are not listed
    gpu_time: list[KernelTime] = []  # most first
    notes: list[str] = []  # what the report could not see
