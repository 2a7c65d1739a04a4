"""A launch that ran in Triton's interpreter."""

from typing import Literal

import msgspec

from triton_trace_collector.model.compiles import CodeLine
from triton_trace_collector.model.launches import LaunchArgument


class Outside(msgspec.Struct, kw_only=True):
    """An out-of-bounds access: a lane that was not masked off and pointed outside its tensor."""

    program: list[int]
    lane: list[int]  # its index in the block
    tensor: str
    offset: int  # in elements from the tensor's first
    where: Literal["before", "after", "gap"]  # a gap lies between the elements of a view that is not contiguous


class Access(CodeLine, kw_only=True):
    """The accesses of one kind from one line to one tensor, over all programs."""

    kind: Literal["load", "store", "atomic"]
    tensor: str | None = None  # None for a pointer that came from no argument, which is not checked
    calls: int
    lanes: int
    masked: int
    outside: int
    first_outside: Outside | None = None


class ValueFinding(CodeLine, kw_only=True):
    """A line that had NaN, infinite or wrongly computed values. All fields but `lanes` describe the first time."""

    # made: from finite operands. from_infinity: a NaN from infinite ones. loaded, stored: in memory.
    # bit_patterns: the interpreter computed on the integers that hold the values.
    kind: Literal["made", "from_infinity", "loaded", "stored", "bit_patterns"]
    value: Literal["nan", "inf"] | None = None
    operation: str | None = None
    dtype: str
    program: list[int]
    lanes: int


class Interpreted(msgspec.Struct, kw_only=True):
    """One launch in Triton's interpreter: its memory accesses, and its NaN, infinite or wrong values."""

    grid: list[int] = []  # empty if the launch failed before it had one
    arguments: list[LaunchArgument] = []
    programs: int = 0  # that began
    failed_program: list[int] | None = None
    accesses: list[Access] = []
    values: list[ValueFinding] = []  # in the order in which they first happened
    first_non_finite: ValueFinding | None = None  # the first that made a NaN or an infinity from finite operands
    findings: list[str] = []  # in words, the gravest first
