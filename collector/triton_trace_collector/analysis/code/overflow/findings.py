"""Examine a compile's largest launches for index overflow, and describe what was found."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from triton_trace_collector.analysis.code.overflow import STEPS, Cast, Overflow, find_overflow, intervals
from triton_trace_collector.analysis.code.overflow.casts import Edit, Source, edits
from triton_trace_collector.analysis.code.overflow.expressions import Budget
from triton_trace_collector.analysis.code.parameters import parameter_names
from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.base.units import short_place
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CodeLine, CompileDetail, stage_digest
from triton_trace_collector.model.findings import Finding
from triton_trace_collector.model.launches import LaunchSizes
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.code.mlir import MlirError, Module, Operation
from triton_trace_proto.ir.locations import is_tritons_own

_MAX_TTIR_BYTES = 4 << 20
_BYTES_PER_STEP = 8
_SHOWN_INTEGERS = 12
_ACCESSES = {"tt.load": "load", "tt.store": "store", "tt.atomic_rmw": "atomic", "tt.atomic_cas": "atomic"}


class Examination(NamedTuple):
    """A compile's overflow finding, if any, and whether the search could reach a verdict."""

    finding: Finding | None
    is_complete: bool


def index_overflows(reader: Reader, id: str) -> list[Finding]:
    """The finding that a 32-bit offset overflows in one of a compile's largest launches, if that can be shown."""
    finding = examine(reader, reader.detail(reader.resolve(id)), Budget(STEPS)).finding
    return [finding] if finding else []


def examine(reader: Reader, detail: CompileDetail, budget: Budget) -> Examination:
    """Search the compile's largest launches, and stop at the first that overflows."""
    if not detail.largest_launches:
        return Examination(None, True)
    digest = stage_digest(detail, "ttir")
    if digest is None or detail.overridden:  # after an override, the GPU ran other code than this TTIR
        return Examination(None, False)
    try:
        text = reader.attachment(digest)
        if len(text) > _MAX_TTIR_BYTES:
            return Examination(None, False)
        budget.steps -= len(text) // _BYTES_PER_STEP
        module = Module(text.decode(errors="replace"))
        names = parameter_names(module, detail.inputs.arguments)
    except (NotFoundError, MlirError):
        return Examination(None, False)
    is_complete = True
    for launch in detail.largest_launches:
        verdict = find_overflow(module, launch.grid, [launch.integers.get(name or "") for name in names], budget)
        if verdict.overflow:
            return Examination(_Description(reader, detail, module).finding(verdict.overflow, launch), True)
        is_complete &= verdict.is_complete
    return Examination(None, is_complete)


class _Description:
    """Puts an overflow into words, with the lines of the recorded source."""

    def __init__(self, reader: Reader, detail: CompileDetail, module: Module) -> None:
        self._detail, self._module = detail, module
        self._sources = Sources(reader, detail.inputs.functions)

    def finding(self, overflow: Overflow, launch: LaunchSizes) -> Finding:
        line, axes = self._line(overflow.casts[0].operation), _used_axes(launch.grid)
        program = ("from" if overflow.is_first else "in") + f" program {_tuple(overflow.program_id[:axes])}"
        changes = self._edits(overflow.casts)
        unwritten = (self._line(cast.operation) for cast in overflow.casts[1:] if not changes.get(cast))
        return Finding(
            kind="index_overflow",
            severity="error",
            title=f"{self._detail.kernel}: a 32-bit offset overflows{_at(line)}, {program}",
            kernel=self._detail.kernel,
            file=line.file if line else None,
            line=line.line if line else None,
            details=[
                *([line.text] if line and line.text else []),
                *self._callers(overflow.casts[0].operation),
                f"With {_sizes(launch)}, this gives {overflow.exact:,}, "
                f"which wraps to {intervals.wrap((overflow.exact, overflow.exact), 32)[0]:,}.",
                self._witness(overflow, axes),
                *dict.fromkeys(f"The arithmetic{_at(other)} needs 64 bits too." for other in unwritten),
            ],
            advice=self._advice(overflow.casts[0]),
            remedy="cast_int64",
            snippet=self._snippet(changes),
            compiles=[self._detail.id],
        )

    def _line(self, operation: Operation) -> CodeLine | None:
        return self._sources.line(place for place in self._module.frames(operation) if place.line)

    def _callers(self, operation: Operation) -> Iterator[str]:
        """Yield a "called at" line for each inlined call, and for the call of its function if there is just one."""
        places = [place for place in self._module.frames(operation) if place.line and not is_tritons_own(place.file)]
        owner = next(name for name, function in self._module.functions.items() if operation in function.walk())
        operations = (each for function in self._module.functions.values() for each in function.walk())
        calls = [each for each in operations if each.name == "tt.call" and each.symbol == owner]
        lines = [self._sources.line([place]) for place in places[1:]]
        lines += [self._line(calls[0])] if len(calls) == 1 else []
        return (f"called{_at(line)}" for line in lines if line)

    def _witness(self, overflow: Overflow, axes: int) -> str:
        """Return the sentence that names the program, iterations and lane that use a wrong address."""
        places = [f"program {_tuple(overflow.program_id[:axes])}"]
        places += [f"iteration {number} of the loop{_at(self._line(loop))}" for loop, number in overflow.iterations]
        places += [f"lane {_tuple(overflow.lane)}"] if overflow.lane else []
        access = _ACCESSES.get(overflow.access.name, "descriptor's access") + _at(self._line(overflow.access))
        return f"The {access} then uses a wrong address: {', '.join(places)}."

    def _advice(self, cast: Cast) -> str:
        if self._detail.frontend == "inductor":
            return "torch.compile generated this kernel, so its indices need tl.int64: report it to PyTorch."
        if cast.operation.name == "arith.trunci":
            return "Keep the offset in tl.int64: the cast to 32 bits drops its upper bits."
        if cast.loop:
            return "Cast the offset to tl.int64 before the loop that adds to it."
        return "Cast an operand to tl.int64 before the arithmetic. A cast of the result comes too late."

    def _edits(self, casts: list[Cast]) -> dict[Cast, list[Edit]]:
        found: dict[Cast, list[Edit]] = {}
        lines = {cast: line for cast in casts if (line := self._line(cast.operation))}
        for function in self._detail.inputs.functions:
            place = (function.file, function.name)
            if inside := [cast for cast, line in lines.items() if (line.file, line.function) == place]:
                source = Source(function.line, "\n".join(self._sources.lines_of(function)))
                found |= {cast: each for cast, each in edits(self._module, inside, source).items() if each}
        return found

    def _snippet(self, changes: dict[Cast, list[Edit]]) -> str | None:
        lines = {
            (os.path.basename(line.file), edit.line, not edit.is_new, edit.text)
            for cast, each in changes.items()
            if (line := self._line(cast.operation))
            for edit in each
        }
        texts = [f"{text}  # {'' if replaces else 'before '}{file}:{at}" for file, at, replaces, text in sorted(lines)]
        return "\n".join(texts) or None


def _at(line: CodeLine | None) -> str:
    """Format a line as ` at file.py:12`."""
    return f" at {short_place(line.file, line.line)}" if line else ""


def _tuple(numbers: tuple[int, ...] | list[int]) -> str:
    return str(numbers[0]) if len(numbers) == 1 else str(tuple(numbers))


def _used_axes(grid: list[int]) -> int:
    return max((axis for axis, size in enumerate(grid) if size > 1), default=0) + 1


def _sizes(launch: LaunchSizes) -> str:
    """Format a launch's grid and integer arguments."""
    integers = [f"{name}={value}" for name, value in launch.integers.items()]
    shown = integers if len(integers) <= _SHOWN_INTEGERS else [*integers[:_SHOWN_INTEGERS], "…"]
    return ", ".join([f"grid {tuple(launch.grid[: _used_axes(launch.grid)])}", *shown])
