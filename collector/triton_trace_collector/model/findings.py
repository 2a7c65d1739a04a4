"""A finding: one problem or notable fact, as `report` and `why` return it."""

from typing import Literal, get_args

import msgspec

from triton_trace_collector.model.remedies import Remedy
from triton_trace_collector.model.shared_memory import SharedMemory
from triton_trace_proto.code.figures import Evidence

Severity = Literal[
    "error",  # something failed or is wrong
    "warning",  # worth acting on
    "info",  # true, with nothing to do
]
SEVERITIES: tuple[Severity, ...] = get_args(Severity)  # the most severe first

FindingKind = Literal[
    # Failures
    "failure",
    "stuck",
    "launch_error",
    "setup_error",
    "gpu_fault",
    "gpu_hang",
    # GPU time
    "slowdown",
    # Compile time
    "running",
    "recompile",
    "after_warm",
    "slow_pass",
    "duplicate",
    "straggler",
    "reload",
    # Triton's cache
    "cache",
    "stale_cache",
    "override",
    # Autotuning
    "autotuning",
    "autotune_disagreement",
    "tuning_side_effect",
    "tuning_key",
    # The generated code
    "narrow_access",
    "not_pipelined",
    "no_tensor_cores",
    "layout_conversion",
    "spill",
    "warning",
    "shared_memory",
    "index_overflow",
    # Launches in Triton's interpreter
    "out_of_bounds",
    "non_finite",
    "interpreter_bug",
]

# What these cost cannot be read from a trace, so they rank together by their kernels' GPU time.
SLOW_CODE_KINDS: tuple[FindingKind, ...] = (
    "narrow_access",
    "not_pipelined",
    "no_tensor_cores",
    "layout_conversion",
    "spill",
)


class Finding(msgspec.Struct, kw_only=True):
    """One problem or notable fact, with its cause, its place in the user's code and what to do about it."""

    kind: FindingKind
    severity: Severity
    title: str  # one line that is understood without the details
    kernel: str | None = None
    name: str | None = None  # the argument, option, variable, pass or rank that is the cause
    file: str | None = None  # with `line`: the user's line that it is about
    line: int | None = None
    seconds_lost: float | None = None  # summed over ranks; None where the data gives no time, as for spills
    size: float | None = None  # breaks ties within its kind: bytes spilled, or seconds with those counted elsewhere
    gpu_total_ms: float | None = None  # for a finding about slow code: its compiles' GPU time, if that was measured
    count: int = 1  # of compiles; of ranks for an autotune disagreement
    details: list[str] = []
    advice: str | None = None
    remedy: Remedy | None = None
    checked: bool = False  # a trial, or two recorded compiles, showed that the advice does what it says
    snippet: str | None = None  # Python to paste
    compiles: list[str] = []  # a few ids to look at, the most relevant first
    evidence: list[Evidence] = []  # the lines of IR that show it, in the first of `compiles`
    labels: list[dict[str, str]] = []  # of a few of the records that it is about
    requests: list[str] = []  # the trace ids of a few of the application's spans that waited for those
    shared_memory: SharedMemory | None = None
