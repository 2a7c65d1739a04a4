"""Reads PTX or AMDGCN in one pass, and groups its instructions by the source position that they came from."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from triton_trace_proto.backends import HIP
from triton_trace_proto.code import opcodes
from triton_trace_proto.code.figures import InstructionClass as Class
from triton_trace_proto.ir.locations import LOC_DIRECTIVE, Place, Position, assembly_files

# Innermost first. A file is only its base name, which is all that the assembly says of a caller's.
Origin = tuple[Position, ...]

_MAX_FRAMES = 32
_N = r"(\d{1,9})"
_CALLER = re.compile(rf"@\[ ([^\[\]]{{1,255}}?):{_N}(?::{_N})?(?= [@\]])")
_BLOCK = re.compile(r"(?:\$L__|\.L)(BB\d+_\d+):|(?://|;) %bb\.")
_LOOP = re.compile(r"in Loop: Header=(\w+)|This (?:Inner )?Loop Header")
_PTX_STATEMENT = re.compile(r"[{}\s]*(?:[\w$]+:(?!:)\s*)?(?:@!?[%\w]+\s+)?([a-z][\w.:]*)(?<!:)(?:\s(.*)|$)")
_AMD_STATEMENT = re.compile(r"([a-z]+_\w+)(?:\s([^;]*)|$)")
_CLAUSE = re.compile(r"0x([0-9a-f]{1,2})")
_END_OF_CODE = re.compile(r"\n\s?\.(?:section\s+\.debug_|amdgpu_metadata)")
_THREADS = re.compile(rf"\n\.(?:reqntid|maxntid) {_N}")
_TENSOR_MEMORY = re.compile(rf"tcgen05\.alloc[^;\n]{{0,200}}, {_N};")
_WAVES = re.compile(rf"\n; Occupancy: {_N}")
_MEMORY = (Class.GLOBAL_LOAD, Class.GLOBAL_STORE, Class.ASYNC_COPY, Class.ATOMIC)


class Instruction(NamedTuple):
    """A kind of instruction at one origin, with the line of its first occurrence and how often it occurs."""

    kind: Class
    opcode: str
    width_bytes: int | None
    in_loop: bool
    line: int
    occurrences: int


class Assembly:
    """The instructions of a PTX or AMDGCN text, by origin."""

    def __init__(self, stage: str, text: str) -> None:
        self.stage = stage
        self.files = assembly_files(text)
        self.threads = _number(_THREADS, text)
        self.tensor_memory_columns = _number(_TENSOR_MEMORY, text)
        self.waves_per_simd = _number(_WAVES, text)
        self.by_origin: dict[Origin, list[Instruction]] = defaultdict(list)
        self._origins: dict[Position, list[Origin]] = defaultdict(list)  # by their innermost position
        self._seen: dict[tuple[str, ...], Origin] = {}
        self._read(text[: end.start()] if (end := _END_OF_CODE.search(text)) else text)
        self.unplaced = [
            each for origin, found in self.by_origin.items() if not origin or not origin[0].place.line for each in found
        ]
        for origin in filter(None, self.by_origin):
            self._origins[origin[0]].append(origin)

    def at(self, positions: Iterable[Position]) -> list[Instruction]:
        """Return the instructions that came from an operation with these frames."""
        wanted = tuple(map(without_folder, positions))
        if wanted and wanted in self.by_origin:
            return self.by_origin[wanted]
        origins = self._origins.get(wanted[0], ()) if wanted else ()
        # Some versions of Triton give LLVM only a part of the callers.
        return [each for origin in origins if set(origin) <= set(wanted) for each in self.by_origin[origin]]

    def _read(self, code: str) -> None:
        counts: Counter[tuple[int, str, int | None, str]] = Counter()
        first_lines: dict[tuple[int, str, int | None, str], int] = {}
        origins: dict[Origin, int] = {(): 0}
        origin, block, loop, in_inline_assembly = 0, "", "", False
        clause = range(0)  # On RDNA, LLVM gives a clause of memory instructions only the position of its first.
        index = 0
        dispatch_loops = {""}  # The warps that specialization adds wait for work in a loop that is not the user's.
        for number, line in enumerate(code.split("\n"), 1):
            if not (line := line.strip()):
                continue
            if line.startswith(".loc"):
                # From Triton 3.9, LLVM counts the source line up with each line of inline assembly.
                if not in_inline_assembly and (loc := LOC_DIRECTIVE.match(line)):
                    origin = origins.setdefault(self._origin(loc, line), len(origins))
            elif line[0] in "./;$":
                if line.endswith(" inline asm"):
                    in_inline_assembly = "begin" in line
                if label := _BLOCK.match(line):
                    block, loop = label[1] or "", ""
                if "Loop" in line and (inside := _LOOP.search(line)):
                    loop = inside[1] or block or line
            else:
                for opcode, operands in self._statements(line):
                    is_memory = opcodes.classify(self.stage, opcode) in _MEMORY
                    key = (
                        origin,
                        opcode,
                        opcodes.width_bytes(self.stage, opcode, operands) if is_memory else None,
                        loop,
                    )
                    if index in clause:
                        key = (0, *key[1:])
                    elif opcode == "s_clause" and (length := _CLAUSE.match(operands)):
                        clause = range(index + 2, index + 2 + int(length[1], 16))
                    index += 1
                    counts[key] += 1
                    first_lines.setdefault(key, number)
                    if opcode.startswith("brx"):
                        dispatch_loops.add(loop)
        listed = list(origins)
        for key, count in counts.items():
            origin, opcode, width, loop = key
            kind = opcodes.classify(self.stage, opcode)
            found = Instruction(kind, opcode, width, loop not in dispatch_loops, first_lines[key], count)
            self.by_origin[listed[origin]].append(found)

    def _statements(self, line: str) -> list[tuple[str, str]]:
        """Return the opcode and the operands of each instruction on a line."""
        if self.stage == HIP.assembly:
            if not (match := _AMD_STATEMENT.match(line)):
                return []
            operands = match[2] or ""
            return [(match[1] + "_lds" if "lds" in operands.split() else match[1], operands)]
        matches = map(_PTX_STATEMENT.match, line.partition("//")[0].split(";"))
        # A call lists its callee on a line of its own, which looks like an opcode without a dot.
        return [(each[1], each[2] or "") for each in matches if each and ("." in each[1] or ";" in line)]

    def _origin(self, loc: re.Match[str], line: str) -> Origin:
        if loc[4]:
            callers = self._seen.get(loc.groups()[3:]) or (self._position(*loc.groups()[3:]),)
        else:
            named = _CALLER.findall(line) if "@[" in line else ()
            callers = tuple(
                without_folder(Position(Place(file, int(at)), int(column or 0))) for file, at, column in named
            )
        origin = self._seen[loc.groups()[:3]] = (self._position(*loc.groups()[:3]), *callers)[:_MAX_FRAMES]
        return origin

    def _position(self, file: str, line: str, column: str) -> Position:
        return Position(Place(os.path.basename(self.files.get(file, "")), int(line)), int(column))


def without_folder(position: Position) -> Position:
    return Position(Place(position.place.file.rpartition("/")[2], position.place.line), position.column)


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    return int(match[1]) if (match := pattern.search(text)) else None
