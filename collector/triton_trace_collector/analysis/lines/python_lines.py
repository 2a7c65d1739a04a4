"""Numbers the Python lines that IR locations refer to, and the chains of calls that inlined them."""

from typing import NamedTuple

from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.lines import Pane, SourceLine
from triton_trace_collector.model.reader import Reader
from triton_trace_proto import backends
from triton_trace_proto.ir import locations


class Origin(NamedTuple):
    """Where an instruction comes from. Both numbers count from 1, and 0 is none."""

    source: int  # in PythonLines.found
    chain: int  # in PythonLines.chains


NOWHERE = Origin(0, 0)


class PythonLines:
    """Collects one compile's Python lines and chains of calls, as its locations are looked up."""

    def __init__(self, reader: Reader, detail: CompileDetail) -> None:
        self.found: list[SourceLine] = []
        self.chains: dict[tuple[int, ...], int] = {}  # the numbers of calling lines, the innermost first
        self._sources = Sources(reader, detail.inputs.functions)
        self._is_python = detail.frontend != "file"
        self._origins: dict[locations.Frames, Origin] = {}
        self._numbers: dict[tuple[str, int], int] = {}
        self._functions: dict[int, str | None] = {}  # by the number of a line

    def origin(self, frames: locations.Frames) -> Origin:
        """Return the user's line among these frames, and the user's lines that call it."""
        if frames not in self._origins:
            place = locations.users_place(frames)
            source = self._number(place) if place else 0
            callers = self._callers(source, frames[frames.index(place) + 1 :]) if place and source else ()
            chain = self.chains.setdefault(callers, len(self.chains) + 1) if callers else 0
            self._origins[frames] = Origin(source, chain)
        return self._origins[frames]

    def panes(self, detail: CompileDetail) -> list[Pane]:
        """Return a pane with the Python source of each of the user's functions."""
        panes = []
        for function in detail.inputs.functions:
            name, file, line = function.name, function.file, function.line
            if not locations.is_tritons_own(file) and (count := len(self._sources.lines_of(function))):
                source = [self._numbers.get((file, line + at), 0) for at in range(count)]
                panes.append(
                    Pane(
                        stage="python", digest=function.digest, source=source, function=name, file=file, first_line=line
                    )
                )
        return panes

    def _callers(self, source: int, outer: locations.Frames) -> tuple[int, ...]:
        chain = [source]
        for place in outer:
            number = self._number(place) if place.line and not locations.is_tritons_own(place.file) else 0
            if number and number not in chain and self._may_call(number, chain[-1]):
                chain.append(number)
        return tuple(chain[1:])

    def _may_call(self, caller: int, callee: int) -> bool:
        """Return false for two lines of one function, which a fused location lists too, unless it calls itself."""
        function = self._functions[callee]
        if function is None or function != self._functions[caller]:
            return True
        return f"{function}(" in (self.found[caller - 1].text or "")

    def _number(self, place: locations.Place) -> int:
        # Under USE_IR_LOC the later stages point into an IR file.
        if self._is_python and place.file.rpartition(".")[2] in backends.MLIR_STAGES:
            return 0
        code = self._sources.line([place])
        key = (code.file, code.line) if code else place
        if key not in self._numbers:
            self.found.append(SourceLine(file=key[0], line=key[1], text=code.text if code else None))
            self._numbers[key] = len(self.found)
            self._functions[len(self.found)] = code.function if code else None
        return self._numbers[key]
