"""What the compiler made of a kernel: its accesses, loops, dots, layout conversions and instructions.

A field is None where the texts do not show it.
"""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

import msgspec

from triton_trace_proto.ir.locations import unescape

ROLE = "figures"  # among a replay result's extras, as JSON with `portable.placeholders` for its folders


class Caller(msgspec.Struct, frozen=True):
    """A line of the user's code that calls a function."""

    file: str
    line: int


class Evidence(msgspec.Struct, frozen=True):
    """A line of a stage's text, from 1."""

    stage: str
    line: int


class Item(msgspec.Struct, frozen=True, kw_only=True):
    """Something that the kernel does, with its place in the user's code and in the IR."""

    file: str | None = None
    line: int | None = None  # inside a callee, the callee's line
    column: int | None = None
    callers: tuple[Caller, ...] = ()  # the user's lines that it was called from, innermost first
    loop: int | None = None  # the innermost loop around it, as an index into `CodeFigures.loops`
    evidence: tuple[Evidence, ...] = ()  # the TTGIR operation, then its first instruction if that is known


class AccessKind(str, enum.Enum):
    LOAD = "load"
    STORE = "store"
    ATOMIC = "atomic"


class Access(Item, frozen=True, kw_only=True):
    """A load, store or atomic on global memory. The copies that the pipeliner makes of one load count as one."""

    kind: AccessKind
    argument: str | None = None  # the kernel's pointer or descriptor argument that its address derives from
    parameter: int | None = None  # the same, as an index into the parameters of the kernel's IR
    element: str | None = None  # as in the IR: f16, bf16, i32
    element_bytes: int | None = None
    shape: tuple[int, ...] = ()  # empty for a scalar
    elements_per_thread: int | None = None
    width_bytes: int | None = None  # what one instruction moves for one thread. None for TMA
    instruction: str | None = None  # such as ld.global.v4.b32
    coalesced: bool | None = None  # whether neighboring threads touch neighboring addresses. None for a scalar or TMA
    stride_parameters: tuple[int, ...] = ()  # the parameters of which a value of 1 would coalesce it
    gather: bool = False  # its addresses vary with values that the kernel loaded
    masked: bool = False  # by the user, or by the pipeliner
    asynchronous: bool = False
    tma: bool = False
    prefetched: bool = False  # the pipeliner issues it an iteration or more before its data is used


class LoopKind(str, enum.Enum):
    FOR = "for"
    WHILE = "while"


class Loop(Item, frozen=True, kw_only=True):
    """A loop that is left after unrolling. The copies that warp specialization makes of one loop count as one."""

    kind: LoopKind
    pipelined: bool | None = None  # it loads data for a later iteration
    stages: int | None = None  # how many iterations overlap: 1 if it is not pipelined
    warp_specialized: bool = False


class DotUnit(str, enum.Enum):
    """The family of instructions that a dot became. All but FMA run on tensor cores."""

    MMA_SYNC = "mma.sync"
    WGMMA = "wgmma"
    TCGEN05 = "tcgen05"
    MFMA = "mfma"
    WMMA = "wmma"
    FMA = "fma"


class Dot(Item, frozen=True, kw_only=True):
    unit: DotUnit | None = None
    tensor_cores: bool | None = None
    instruction: str | None = None  # such as wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16
    shape: tuple[int, ...] = ()  # M, N and K, after any batch
    operands: tuple[str, ...] = ()  # the element types of A and B
    precision: str | None = None  # in which f32 operands are multiplied: ieee or tf32


class Conversion(Item, frozen=True, kw_only=True):
    """A layout conversion that goes through shared memory."""

    shape: tuple[int, ...] = ()
    element: str | None = None
    size_bytes: int | None = None  # of the whole tensor
    source_layout: str | None = None  # the layout's kind: blocked, nvidia_mma, dot_op
    result_layout: str | None = None


class InstructionClass(str, enum.Enum):
    GLOBAL_LOAD = "global_load"
    GLOBAL_STORE = "global_store"
    ASYNC_COPY = "async_copy"
    TMA = "tma"
    ATOMIC = "atomic"
    SHARED_LOAD = "shared_load"
    SHARED_STORE = "shared_store"
    LOCAL_MEMORY = "local_memory"  # AMD's spills too. NVIDIA's are not in PTX, since ptxas adds them
    TENSOR_CORE = "tensor_core"
    TENSOR_MEMORY = "tensor_memory"
    SHUFFLE = "shuffle"
    BARRIER = "barrier"
    FENCE = "fence"
    WAIT = "wait"
    BRANCH = "branch"
    SPECIAL_FUNCTION = "special_function"  # exp, log, sqrt, reciprocal, and division
    CONVERT = "convert"
    FLOAT = "float"
    INTEGER = "integer"
    MOVE = "move"
    OTHER = "other"


class LineCounts(msgspec.Struct, frozen=True, kw_only=True):
    """How many PTX or AMDGCN instructions one Python line became, inside loops or outside them."""

    file: str | None
    line: int | None
    in_loop: bool
    counts: dict[InstructionClass, int]


class CodeFigures(msgspec.Struct, frozen=True, kw_only=True):
    """The figures of one compile's code, each list in the order of the TTGIR."""

    FORMAT: ClassVar[int] = 1  # Raise it when the reader changes, so that stored records are read anew.

    format: int = FORMAT
    stages: tuple[str, ...] = ()  # the texts that were read. Without ttgir, the four lists below are not known
    module_line: int = 0  # where the TTGIR's module starts, which differs between the compiles of a recipe
    num_warps: int | None = None  # with those that warp specialization adds
    warp_size: int | None = None
    tensor_memory_columns: int | None = None  # None if it uses no tensor memory
    waves_per_simd: int | None = None  # on AMD: how many its registers allow, as LLVM reports it
    accesses: tuple[Access, ...] = ()
    loops: tuple[Loop, ...] = ()
    dots: tuple[Dot, ...] = ()
    conversions: tuple[Conversion, ...] = ()
    instructions: tuple[LineCounts, ...] = ()
    not_examined: tuple[str, ...] = ()  # what could not be read, and why, as sentences

    def instruction_totals(self, *, in_loops_only: bool = False) -> dict[InstructionClass, int]:
        """Return the instruction counts of the whole kernel, by class."""
        totals: dict[InstructionClass, int] = {}
        for line in self.instructions:
            for name, count in line.counts.items() if line.in_loop or not in_loops_only else ():
                totals[name] = totals.get(name, 0) + count
        return totals

    def relocated(self, old: Sequence[str], new: Sequence[str]) -> CodeFigures:
        """Return the same figures with the folders of one path table replaced by those of another."""
        paths = dict(zip(map(unescape, old), map(unescape, new), strict=False))
        return msgspec.structs.replace(
            self,
            accesses=_relocated(self.accesses, paths),
            loops=_relocated(self.loops, paths),
            dots=_relocated(self.dots, paths),
            conversions=_relocated(self.conversions, paths),
            instructions=tuple(_with_file(line, paths) for line in self.instructions),
        )

    def with_module_at(self, line: int) -> CodeFigures:
        """Return the same figures with their evidence in an equal TTGIR whose module starts at this line."""
        by = line - self.module_line
        return msgspec.structs.replace(
            self,
            module_line=line,
            accesses=_shifted(self.accesses, by),
            loops=_shifted(self.loops, by),
            dots=_shifted(self.dots, by),
            conversions=_shifted(self.conversions, by),
        )


_ItemT = TypeVar("_ItemT", bound=Item)
_Placed = TypeVar("_Placed", bound=Item | Caller | LineCounts)


def _relocated(items: tuple[_ItemT, ...], paths: Mapping[str, str]) -> tuple[_ItemT, ...]:
    return tuple(
        msgspec.structs.replace(_with_file(item, paths), callers=tuple(_with_file(at, paths) for at in item.callers))
        for item in items
    )


def _shifted(items: tuple[_ItemT, ...], by: int) -> tuple[_ItemT, ...]:
    def moved(at: Evidence) -> Evidence:
        return Evidence(at.stage, at.line + by) if at.stage == "ttgir" else at

    return tuple(msgspec.structs.replace(item, evidence=tuple(map(moved, item.evidence))) for item in items)


def _with_file(placed: _Placed, paths: Mapping[str, str]) -> _Placed:
    folder, slash, name = (placed.file or "").rpartition("/")
    return msgspec.structs.replace(placed, file=f"{paths[folder]}/{name}") if slash and folder in paths else placed
