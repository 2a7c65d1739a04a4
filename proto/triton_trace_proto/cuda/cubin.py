"""What a cubin says about an address in its code, and a fingerprint that loading it does not change.

A core dump holds each cubin as the driver loaded it: the same file, with its addresses filled in.
"""

import hashlib
import io
import re
import struct
from typing import NamedTuple

from triton_trace_proto.cuda import line_table
from triton_trace_proto.cuda.elf import Elf, Section, damaged
from triton_trace_proto.ir.locations import Frames, Place

INSTRUCTION_BYTES = 16  # from Volta on

_MAX_FINGERPRINT_BYTES = 64 << 20  # No larger binary is recorded.
_MAX_RELOCATIONS = 1_000_000
_CODE = ".text."
_SOURCE_LINES = ".debug_line"
_PTX_LINES = ".nv_debug_line_sass"
_PTX_TEXT = ".nv_debug_ptx_txt"
_IDENTIFYING = (_CODE, _SOURCE_LINES, _PTX_TEXT, ".nv.global.init")
_RELOCATION_TYPES = (4, 9)  # SHT_RELA and SHT_REL
_RELOCATION_OFFSET = struct.Struct("<Q")
_ADDRESS_BYTES = 8
# What Triton puts before a load or an atomic, in the same piece of inline assembly. LLVM's own `mov` has a tab.
_ASSEMBLY_PREAMBLE = re.compile(rb"(?:@!?%p\d+ )?mov\.u\d+ %\w+, [%\w-]+;")


class Function(NamedTuple):
    symbol: str
    address: int


class Cubin:
    """A CUDA binary, in which the function, source line and PTX line of an address can be looked up."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._sections = elf.sections_by_name()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Cubin":
        return cls(Elf(io.BytesIO(content), len(content)))

    def function_at(self, address: int) -> Function | None:
        for name, section in self._sections.items():
            if name.startswith(_CODE) and section.address <= address < section.address + section.size:
                return Function(self._elf.name(section).removeprefix(_CODE), section.address)
        return None

    def ptx_line_at(self, address: int) -> int | None:
        frames = self._look_up(_PTX_LINES, address)
        return frames[0].line if frames else None

    def frames_at(self, address: int) -> Frames:
        """The source line of the code at `address`, then the lines that it was inlined at."""
        frames = self._look_up(_SOURCE_LINES, address)
        if not frames:
            return ()
        return (Place(frames[0].file, frames[0].line - self._line_excess(address)), *frames[1:])

    def fingerprint(self) -> str | None:
        """Hash the code, lines and source paths, so that a cubin and its loaded image have the same hash."""
        parts = {name: section for name, section in self._sections.items() if name.startswith(_IDENTIFYING)}
        relocations = [section for section in self._sections.values() if section.type in _RELOCATION_TYPES]
        if sum(section.size for section in (*parts.values(), *relocations)) > _MAX_FINGERPRINT_BYTES:
            return None
        offsets: dict[int, list[int]] = {}
        for table in relocations:
            entries = self._elf.entries(table, _RELOCATION_OFFSET, _MAX_RELOCATIONS)
            offsets.setdefault(table.info, []).extend(offset for (offset,) in entries)
        digest = hashlib.sha256()
        for name, section in parts.items():
            width = INSTRUCTION_BYTES if name.startswith(_CODE) else _ADDRESS_BYTES
            digest.update(f"{name}\0{section.size}\0".encode())
            digest.update(self._without_addresses(section, offsets.get(section.number, []), width))
        return digest.hexdigest()

    def _without_addresses(self, section: Section, offsets: list[int], width: int) -> bytearray:
        """Return a section's content with zeros at the offsets that the driver fills in when it loads the binary."""
        content = bytearray(self._elf.content(section))
        for offset in offsets:
            if offset + width > len(content):
                raise damaged("a relocation lies outside its section")
            content[offset : offset + width] = bytes(width)
        return content

    def _look_up(self, table: str, address: int) -> Frames:
        """Return the lines that the line table with this section name gives for an address."""
        section = self._sections.get(table)
        if section is None or section.size > line_table.MAX_BYTES:
            return ()
        return line_table.frames_at(self._elf.content(section), address)

    def _line_excess(self, address: int) -> int:
        """How far the line table is off for a load or an atomic.

        From Triton 3.9, LLVM gives each line of a piece of inline assembly a `.loc` of its own, one source line further
        than the last. The cubin's copy of the PTX has an empty line in place of each `.loc`.
        """
        text, number = self._sections.get(_PTX_TEXT), self.ptx_line_at(address)
        if text is None or number is None or text.size > _MAX_FINGERPRINT_BYTES // 4:
            return 0
        lines = self._elf.content(text).split(b"\0", number)[:number]
        excess = 0
        while len(lines) > 2 and not lines[-2] and _ASSEMBLY_PREAMBLE.fullmatch(lines[-3]):
            del lines[-2:]
            excess += 1
        return excess
