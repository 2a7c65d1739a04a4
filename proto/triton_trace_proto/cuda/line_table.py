"""Looks an address up in a DWARF line table, as ptxas writes it: version 2, with NVIDIA's opcode for inlined calls.

DWARF libraries reach a line table through `.debug_info`, which Triton's cubins lack, and most skip that opcode.
"""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

from triton_trace_proto.cuda.elf import damaged
from triton_trace_proto.ir.locations import Frames, Place

MAX_BYTES = 1 << 20  # about a second to read; a large Triton kernel has 100 kB

_MAX_FRAMES = 32
_MAX_PATH = 1024
_EXTENDED, _COPY, _ADVANCE_PC, _ADVANCE_LINE, _SET_FILE = range(5)
_CONST_ADD_PC, _FIXED_ADVANCE_PC = 8, 9
_END_SEQUENCE, _SET_ADDRESS, _NVIDIA_INLINED_CALL = 1, 2, 0x90


class _Row(NamedTuple):
    address: int
    file: int
    line: int
    caller: int  # the row of the call that this code was inlined at, counted from 1; 0 for none
    ends_sequence: bool


class _Cursor:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = data, 0

    def has_more(self) -> bool:
        return self._at < len(self._data)

    def take(self, size: int) -> bytes:
        self._at += size
        if self._at > len(self._data):
            raise damaged("a line table ends too early")
        return self._data[self._at - size : self._at]

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def leb128(self, *, signed: bool = False) -> int:
        value = 0
        for shift in range(0, 70, 7):
            byte = self.take(1)[0]
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                return value - (1 << shift + 7) if signed and byte & 0x40 else value
        raise damaged("a line table has an endless number")

    def string(self) -> str:
        end = self._data.find(b"\0", self._at)
        text = self.take((len(self._data) if end < 0 else end) - self._at + 1)
        return text[:-1][:_MAX_PATH].decode(errors="replace")


def frames_at(table: bytes, address: int) -> Frames:
    """The line of the code at `address`, then the lines that it was inlined at. Empty if the table has none."""
    cursor = _Cursor(table)
    while cursor.has_more():
        unit = _Cursor(cursor.take(cursor.integer(4)))
        if unit.integer(2) not in (2, 3):
            continue
        if frames := _Unit(unit).frames_at(address):
            return frames
    return ()


class _Unit:
    """The part of a line table for one compilation unit: its files, and the program that generates its rows."""

    def __init__(self, cursor: _Cursor) -> None:
        header = _Cursor(cursor.take(cursor.integer(4)))
        self._program = cursor
        self._step, self._line_base, self._line_range, self._opcode_base = struct.unpack("<BxbBB", header.take(5))
        if not self._line_range or not self._opcode_base:
            raise damaged("a line table has a wrong header")
        self._operand_counts = header.take(self._opcode_base - 1)
        self._folders = dict(enumerate(iter(header.string, ""), 1))
        self._files: dict[int, tuple[int, str]] = {}
        for number, name in enumerate(iter(header.string, ""), 1):
            folder, _modified, _size = header.leb128(), header.leb128(), header.leb128()
            self._files[number] = (folder, name)

    def frames_at(self, address: int) -> Frames:
        sequence: list[_Row] = []
        for row in self._rows():
            if sequence and sequence[-1].address <= address < row.address:
                return tuple(self._with_callers(sequence))
            if row.ends_sequence:
                sequence = []
            else:
                sequence.append(row)
        return ()

    def _with_callers(self, sequence: list[_Row]) -> Iterator[Place]:
        """Yield the source line of the sequence's last row, then the lines that it was inlined at."""
        number = len(sequence)
        for _ in range(_MAX_FRAMES):
            row = sequence[number - 1]
            if not 0 < row.line < 1 << 31:
                return
            folder, name = self._files.get(row.file, (0, ""))
            yield Place(os.path.join(self._folders.get(folder, ""), name), row.line)
            if not 0 < row.caller < number:
                return
            number = row.caller

    def _rows(self) -> Iterator[_Row]:
        """Run the unit's DWARF line program, and yield the rows that it generates."""
        program = self._program
        address, file, line, caller = 0, 1, 1, 0
        while program.has_more():
            opcode = program.take(1)[0]
            if opcode >= self._opcode_base:
                steps, lines = divmod(opcode - self._opcode_base, self._line_range)
                address, line = address + steps * self._step, line + self._line_base + lines
                yield _Row(address, file, line, caller, False)
            elif opcode == _EXTENDED:
                operands = _Cursor(program.take(program.leb128()))
                extended = operands.take(1)[0]
                if extended == _END_SEQUENCE:
                    yield _Row(address, file, line, caller, True)
                    address, file, line, caller = 0, 1, 1, 0
                elif extended == _SET_ADDRESS:
                    address = operands.integer(8)
                elif extended == _NVIDIA_INLINED_CALL:
                    caller = operands.leb128()
            elif opcode == _COPY:
                yield _Row(address, file, line, caller, False)
            elif opcode == _ADVANCE_PC:
                address += program.leb128() * self._step
            elif opcode == _ADVANCE_LINE:
                line += program.leb128(signed=True)
            elif opcode == _SET_FILE:
                file = program.leb128()
            elif opcode == _CONST_ADD_PC:
                address += (255 - self._opcode_base) // self._line_range * self._step
            elif opcode == _FIXED_ADVANCE_PC:
                address += program.integer(2)
            else:
                for _ in range(self._operand_counts[opcode - 1]):
                    program.leb128()
