"""What changed between two jobs."""

from typing import Literal

import msgspec

from triton_trace_collector.model.compiles import Status
from triton_trace_collector.model.reasons import Reason
from triton_trace_collector.model.texts import Parting

Metric = Literal["compile-time", "registers", "spills", "shared-memory", "launch-time"]


class Measure(msgspec.Struct, kw_only=True):
    """One metric before and after, or None if not measured. Times are medians: ms for compiles, µs for launches."""

    before: int | float | None = None
    after: int | float | None = None


class KernelChange(msgspec.Struct, kw_only=True):
    """One variant of a kernel, in both jobs."""

    kernel: str
    variant: str  # what tells it from the kernel's other variants; empty when it is the only one
    before: str  # compile ids
    after: str
    status_before: Status
    status_after: Status
    rejected: bool = False  # it failed in the later job, and its autotuner went on without it
    measures: dict[Metric, Measure] = {}
    identical_code: bool | None = None
    inputs: list[Reason] = []  # what differs in what went in
    parting: Parting | None = None  # where the IR first differs, for code that differs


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


class Violation(msgspec.Struct, kw_only=True):
    """A kernel that breaks one of the `--fail-on` rules."""

    rule: str  # as given to --fail-on
    kernel: str
    message: str
    compile_id: str


class Comparison(msgspec.Struct, kw_only=True):
    """The answer of `compare`: the variants that two jobs share, those that only one has, and broken rules."""

    before: str  # job names
    after: str
    triton_before: list[str] = []  # versions
    triton_after: list[str] = []
    kernels: list[KernelChange] = []
    added: list[Unmatched] = []
    removed: list[Unmatched] = []
    violations: list[Violation] = []
    unchecked: list[str] = []  # rules that could not be applied, for lack of data
    notes: list[str] = []
