"""The map from instructions to TTGIR operations, which replay makes and the collector joins to a compile's texts.

A recipe's compiles differ in their folders and value names, and so in their line numbers. The map therefore counts
instructions, not lines, and names an operation by its distance from the `module` line. A shape says which texts a
list fits.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from triton_trace_proto import ids
from triton_trace_proto.backends import CUDA, HIP, SASS

# Roles among a replay result's extras.
MAP_ROLE = "lines"
SASS_ROLE = "machine"
MAX_TEXT_BYTES = 16 << 20  # Reading a text takes the sidecar about ten times its size in memory.

_MLIR_OPERATION = re.compile(r' *(?:%[^=]*= )?"?([a-z_]\w*\.[\w.]+)')
_LLVM_INSTRUCTION = re.compile(r"  (?:%\S+ = )?(?:tail |musttail |notail )?([a-z]+)\b")
_AMDGCN_INSTRUCTION = re.compile(r"\s+([a-z]\w*(?:[ \t][^;]*)?)(?:;|$)")
_SASS_INSTRUCTION = re.compile(r"\s*/\*([0-9a-f]{4,16})\*/([^;]*);")
_PTX_PIECE = re.compile(r'//[^\n]*|"[^"\n]*"?|[;\n]|/|[^;\n/"]+')
_PTX_NOT_AN_INSTRUCTION = re.compile(r"[{}\s]*(?:[\w$]+:(?!:)[{}\s]*)*")
# An assertion passes on its own file and line, which are TTGIR's in the second lowering.
_PTX_ASSERTION = re.compile(r"(?<=assert)(?:File|Func)_\d+|(?<=\[param2\],)\d+$|(?<=\[param2\+0\],)\d+$")


class Instruction(NamedTuple):
    line: int
    last_line: int
    text: str  # without what may differ between two lowerings of one TTGIR


class Listing(msgspec.Struct, frozen=True):
    """Maps each instruction of one stage to its TTGIR operation, for texts with this shape."""

    shape: str
    operations: list[int]  # of each instruction; 0 for none


class OperationMap(msgspec.Struct, frozen=True, kw_only=True):
    format: int = 1
    too_large: bool = False  # a text was past MAX_TEXT_BYTES, and is left out
    ttgir: str | None = None  # the shape of the TTGIR
    stages: dict[str, Listing] = {}  # llir, and ptx or amdgcn
    machine: str | None = None  # portable.machine_fingerprint of replay's binary
    sass: list[int] = []  # for each SASS instruction, the PTX instruction behind it, from 1; 0 for none


def shape(found: Sequence[Instruction]) -> str:
    """Hash a list of instructions, so that two texts can be checked to have the same ones."""
    return ids.digest("\n".join(instruction.text for instruction in found).encode(errors="replace"))


def instructions(stage: str, text: str) -> list[Instruction]:
    """Parse the instructions of LLVM IR, PTX, SASS or AMDGCN, or for any other stage the MLIR operations."""
    if stage == CUDA.assembly:
        return list(_ptx_instructions(text))
    if stage == HIP.assembly:
        text = text.partition("\t.amdgpu_metadata")[0]
    pattern = {"llir": _LLVM_INSTRUCTION, HIP.assembly: _AMDGCN_INSTRUCTION, SASS.name: _SASS_INSTRUCTION}.get(stage)
    matches = enumerate(map((pattern or _MLIR_OPERATION).match, text.split("\n")), 1)
    return [Instruction(number, number, " ".join(match.groups()[-1].split())) for number, match in matches if match]


def module_line(mlir: str) -> int:
    start = re.search(r'^(?:module|"builtin\.module")', mlir, re.MULTILINE)
    return mlir.count("\n", 0, start.start()) + 1 if start else 0


def without_padding(sass: Sequence[Instruction]) -> Sequence[Instruction]:
    """Drop the branch to itself and the NOPs with which ptxas ends a kernel. They never run."""
    end = len(sass)
    while end and sass[end - 1].text == "NOP":
        end -= 1
    return sass[: end - 1] if end and sass[end - 1].text.startswith("BRA ") else sass[:end]


def _ptx_instructions(ptx: str) -> Iterator[Instruction]:
    """Split PTX into instructions at semicolons: a line may hold several, and a call spans lines."""
    number, first = 1, 0
    pieces: list[str] = []
    in_directive = False
    for piece in _PTX_PIECE.findall(ptx):
        if piece in ("\n", ";"):
            if piece == ";" and pieces:
                yield Instruction(first, number, _PTX_ASSERTION.sub("", "".join("".join(pieces).split())))
                pieces = []
            number, in_directive = number + (piece == "\n"), False
        elif in_directive or piece.startswith("//"):
            continue
        elif pieces:
            pieces.append(piece)
        elif (skipped := _PTX_NOT_AN_INSTRUCTION.match(piece)) and (rest := piece[skipped.end() :]):
            if rest[0].isalpha() or rest[0] == "@":
                first, pieces = number, [rest]
            else:
                in_directive = True
