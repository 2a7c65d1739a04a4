"""Finds the Python source line that each line of an IR text came from. Standard library only.

Each function maps a text's line numbers, from 1, to frames: the place itself, then the places that it was inlined at.
Lines are split at \n alone, as editors do. What cannot be understood has no frames; nothing here raises on bad text.
"""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from triton_trace_proto.backends import ASSEMBLY_STAGES


class Place(NamedTuple):
    file: str
    line: int


class Position(NamedTuple):
    place: Place
    column: int | None


Frames = tuple[Place, ...]

_MAX_FRAMES = 32
_N = r"(\d{1,9})"
_STRING = r'"([^"\\\n]*(?:\\.[^"\\\n]*)*)"'
_TRITONS_OWN = re.compile(r"/triton/(?:language|experimental/gluon)/")
_HEX_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|.)")
_OCTAL_ESCAPE = re.compile(rb"\\([0-3][0-7]{2}|.)")
_MLIR_ALIAS = re.compile(r"^(#loc\w*) = loc\((.*)", re.MULTILINE)
# A string that is never closed matches to the end, so that no text is scanned twice.
_MLIR_TOKEN = re.compile(rf'"([^"\\]*(?:\\.[^"\\]*)*)"?(?::{_N}(?::{_N})?)?|(#loc\w*)')
_LLVM_NODE = re.compile(rf"!{_N} = (?:distinct )?!(DI\w+)\(")
_LLVM_FIELD = re.compile(rf'\b(line|scope|file|inlinedAt|filename|directory): (?:!?{_N}|"([^"]*)"?)')
_LLVM_USE = re.compile(rf"!dbg !{_N}")
_FILE_DIRECTIVE = re.compile(rf"\.file[ \t]+{_N}[ \t]+{_STRING}(?:[ \t]+{_STRING})?")
LOC_DIRECTIVE = re.compile(rf"\.loc\s+{_N}\s+{_N}\s+{_N}(?:.{{0,200}}inlined_at\s+{_N}\s+{_N}\s+{_N})?")


def users_place(frames: Iterable[Place]) -> Place | None:
    """Return the innermost frame outside Triton's own library: for `tl.sum`, the line that calls it."""
    known = [frame for frame in frames if frame.line]
    return next((frame for frame in known if not is_tritons_own(frame.file)), known[-1] if known else None)


def is_tritons_own(file: str) -> bool:
    return _TRITONS_OWN.search(file) is not None


def unescape(text: str, *, octal: bool = False) -> str:
    """Decode the backslash escapes of an MLIR or LLVM string, or with `octal` those of an assembler string."""

    def character(match: re.Match[bytes]) -> bytes:
        return match[1] if len(match[1]) == 1 else bytes([int(match[1], 8 if octal else 16)])

    escape = _OCTAL_ESCAPE if octal else _HEX_ESCAPE
    return escape.sub(character, text.encode(errors="replace")).decode(errors="replace") if "\\" in text else text


def frames(stage: str, text: str) -> dict[int, Frames]:
    """Map the line numbers of a stage's text to the source frames that each line came from."""
    if stage in ASSEMBLY_STAGES:
        return assembly_frames(text)
    return llvm_frames(text) if stage == "llir" else mlir_frames(text)


class MlirLocations:
    """Resolves what stands inside an MLIR text's `loc(...)` to source lines and variable names."""

    def __init__(self, mlir: str) -> None:
        self._positions: dict[str, tuple[Position, ...]] = {}
        self._names: dict[str, str | None] = {}
        for alias, location in _MLIR_ALIAS.findall(mlir):  # MLIR defines an alias before another uses it.
            self._positions[alias], self._names[alias] = self.positions(location), self.name(location)

    def positions(self, location: str) -> tuple[Position, ...]:
        found: list[Position] = []
        for file, line, column, alias in _MLIR_TOKEN.findall(location):
            if alias:
                found += self._positions.get(alias, ())
            elif line:
                found.append(Position(Place(unescape(file), int(line)), int(column) if column else None))
            if len(found) >= _MAX_FRAMES:
                break
        return tuple(found[:_MAX_FRAMES])

    def places(self, location: str) -> Frames:
        return tuple(position.place for position in self.positions(location))

    def name(self, location: str) -> str | None:
        """Return the Python variable that a value was assigned to, which Triton records from 3.5."""
        tokens = _MLIR_TOKEN.findall(location)
        names = (self._names.get(alias) if alias else unescape(text) for text, line, _, alias in tokens if not line)
        return next(filter(None, names), None)


def mlir_frames(text: str) -> dict[int, Frames]:
    """Map MLIR lines to source frames. The lines that open an operation's regions get its closing location."""
    known = MlirLocations(text)
    found: dict[int, Frames] = {}
    waiting: dict[int, list[int]] = {}
    for number, line in enumerate(text.split("\n"), 1):
        code = line.strip()
        if not code or code.startswith(("#", "!", "^", "//")):
            continue
        indent = len(line) - len(line.lstrip())
        waiting.setdefault(indent, []).append(number)
        if code.endswith(")") and (at := code.rfind(" loc(")) >= 0:
            own = waiting.pop(indent)
            if places := known.places(code[at:]):
                found.update(dict.fromkeys(own if code.startswith("}") else [number], places))
    return found


def llvm_frames(text: str) -> dict[int, Frames]:
    """Map each line of LLVM IR to the source frames of its `!dbg` location."""
    lines = text.split("\n")
    nodes = {
        node[1]: {name: number or string for name, number, string in _LLVM_FIELD.findall(line)}
        for line in lines
        if (node := _LLVM_NODE.match(line))
    }

    def chain(node: str) -> Iterator[Place]:
        for _ in range(_MAX_FRAMES):
            if not (location := nodes.get(node)):
                return
            scope = location if "file" in location else nodes.get(location.get("scope", ""), {})
            file = nodes.get(scope.get("file", ""), {})
            if (line := location.get("line", "")).isdecimal() and len(line) < 10:
                yield Place(unescape(os.path.join(file.get("directory", ""), file.get("filename", ""))), int(line))
            node = location.get("inlinedAt", "")

    uses = {number: use[1] for number, line in enumerate(lines, 1) if (use := _LLVM_USE.search(line))}
    known = {node: tuple(chain(node)) for node in set(uses.values())}
    return {number: known[node] for number, node in uses.items() if known[node]}


def assembly_files(text: str) -> dict[str, str]:
    """Return the source files of PTX or AMDGCN, by the numbers that `.loc` gives them."""
    named = _FILE_DIRECTIVE.findall(text)
    return {number: unescape(os.path.join(first, name) if name else first, octal=True) for number, first, name in named}


def assembly_frames(text: str) -> dict[int, Frames]:
    """Map each PTX or AMDGCN line to the source frames of the last `.loc` before it in its function."""
    lines = [line.strip() for line in text.split("\n")]
    files = assembly_files(text)
    found: dict[int, Frames] = {}
    seen: dict[tuple[str, ...], Frames] = {}
    current: Frames = ()
    in_inline_assembly = False
    for number, line in enumerate(lines, 1):
        if line in ("// begin inline asm", "// end inline asm"):
            # From Triton 3.9, LLVM counts the source line up with each line of the assembly, into unrelated code.
            in_inline_assembly = "begin" in line
        elif not in_inline_assembly and (loc := LOC_DIRECTIVE.match(line)):
            callers = seen.get(loc.groups()[3:], (Place(files.get(loc[4], ""), int(loc[5])),)) if loc[4] else ()
            current = (Place(files.get(loc[1], ""), int(loc[2])), *callers)[:_MAX_FRAMES]
            seen[loc.groups()[:3]] = current
        elif line.endswith("-- End function"):
            current = ()
        elif current:
            found[number] = current
    return found
