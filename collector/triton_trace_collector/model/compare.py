"""What changed between two jobs."""

from typing import Literal, get_args

import msgspec

from triton_trace_collector.model.compiles import Error, Status
from triton_trace_collector.model.reasons import Reason
from triton_trace_collector.model.texts import Hunk, Parting
from triton_trace_proto.code.figures import InstructionClass

Metric = Literal["compile-time", "registers", "spills", "shared-memory", "launch-time"]
SideKind = Literal["job", "folder", "baseline"]
Effect = Literal["worse", "better", "neutral"]
EFFECTS: tuple[Effect, ...] = get_args(Effect)
CodeChangeKind = Literal[
    "access_width",
    "coalescing",
    "asynchronous",
    "prefetch",
    "tma",
    "pipelining",
    "pipeline_depth",
    "tensor_cores",
    "dot_instruction",
    # These three are counted in loops only.
    "layout_conversion",
    "barriers",
    "fences",
]


class Measure(msgspec.Struct, kw_only=True):
    """One metric before and after, or None if not measured. Times are medians: ms for compiles, µs for launches."""

    before: int | float | None = None
    after: int | float | None = None


class CodeChange(msgspec.Struct, kw_only=True):
    """One change in what the compiler made of a kernel, at its line in the later version."""

    kind: CodeChangeKind
    effect: Effect  # on the code. Nothing was timed
    summary: str
    file: str | None = None
    line: int | None = None
    text: str | None = None  # of that line
    line_before: int | None = None
    before: bool | int | str
    after: bool | int | str


class InstructionCount(msgspec.Struct, kw_only=True):
    """How many PTX or AMDGCN instructions of one class there are before and after, inside loops or outside them."""

    kind: InstructionClass
    in_loop: bool
    before: int
    after: int


class LineChange(msgspec.Struct, kw_only=True):
    """A Python line whose instructions changed. With neither line number, those that belong to no line."""

    file: str | None
    line: int | None  # None if it is gone
    line_before: int | None  # None if it is new
    text: str | None
    before: int  # instructions in all
    after: int
    instructions: list[InstructionCount]  # the classes that changed


class KernelChange(msgspec.Struct, kw_only=True):
    """One variant of a kernel, in both jobs."""

    kernel: str
    variant: str  # what tells it from the kernel's other variants; empty when it is the only one
    before: str  # compile ids. A baseline's variant has its place in the file, as `#3`
    after: str
    status_before: Status
    status_after: Status
    rejected: bool = False  # it failed in the later job, and its autotuner went on without it
    measures: dict[Metric, Measure] = {}
    identical_code: bool | None = None
    inputs: list[Reason] = []  # what differs in what went in
    parting: Parting | None = None  # where the IR first differs, for code that differs
    file: str | None = None  # with `line`: where the kernel is defined
    line: int | None = None
    error: Error | None = None  # why the later compile failed
    same_assembly: bool = False  # the PTX or AMDGCN is the same, even if another ptxas assembled it
    code_changes: list[CodeChange] = []  # the worse ones first
    instructions: list[InstructionCount] = []  # the classes whose count changed; none between NVIDIA and AMD
    lines: list[LineChange] = []  # the largest change first
    code_examined: bool = False  # `code_changes` is complete
    not_examined: list[str] = []  # why it is not


class Unmatched(msgspec.Struct, kw_only=True):
    """A variant that only one of the two jobs has."""

    kernel: str
    variant: str
    compile_id: str
    status: Status
    rejected: bool = False
    # For an added variant: the most similar variant of the earlier job, and its resources against that one's.
    # A new kernel has no such variant, and only its spills are measured, against 0.
    baseline: str | None = None
    measures: dict[Metric, Measure] = {}
    file: str | None = None  # with `line` and `error`: as in `KernelChange`
    line: int | None = None
    error: Error | None = None


class Violation(msgspec.Struct, kw_only=True):
    """A kernel that breaks one of the `--fail-on` rules."""

    rule: str  # as given to --fail-on
    kernel: str
    message: str
    compile_id: str


class Comparison(msgspec.Struct, kw_only=True):
    """The answer of `compare`: the variants that two jobs share, those that only one has, and broken rules."""

    before: str  # job names, or paths as they were given
    after: str
    before_kind: SideKind = "job"
    after_kind: SideKind = "job"
    triton_before: list[str] = []  # versions
    triton_after: list[str] = []
    kernels: list[KernelChange] = []
    added: list[Unmatched] = []
    removed: list[Unmatched] = []
    omitted: int = 0  # entries of those three lists that are on other pages
    violations: list[Violation] = []  # of all pages
    unchecked: list[str] = []  # rules that could not be applied, for lack of data
    notes: list[str] = []


class FunctionEdit(msgspec.Struct, kw_only=True):
    """The edit of a kernel or a callee. Its hunks have the line numbers of the file."""

    name: str
    state: Literal["edited", "added", "removed"]  # a callee is added when the kernel starts to call it
    file: str
    hunks: list[Hunk] | None  # None if a version's text is not stored


class Edit(msgspec.Struct, kw_only=True):
    """The answer of `diff ID`: what changed since the last good compile of the same variant."""

    before: str  # compile ids
    after: str
    job_before: str | None
    start_us_before: int
    functions: list[FunctionEdit]
    change: KernelChange
