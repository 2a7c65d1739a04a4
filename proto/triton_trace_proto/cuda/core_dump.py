"""Reads a CUDA core dump: which exception stopped the GPU, in which kernel and block, and at which line.

The format is that of CUDA's `cudacoredump.h`. Each table is a section. Its `link` is the section of the table above it,
and its `info` the entry there that it belongs to: device > SM > block > warp > thread > call stack, and
device > context > module > binary. Only these tables and one binary are read, never the GPU's memory or registers.
"""

import enum
import os
import re
import stat
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from triton_trace_proto.cuda.cubin import INSTRUCTION_BYTES, Cubin
from triton_trace_proto.cuda.elf import Elf, FormatError, Section, damaged, too_large
from triton_trace_proto.ir.locations import Frames

Index = tuple[int, int, int]

_CORE_FILE = 4
_MACHINE_CUDA, _MACHINE_AMD_GPU = 190, 224
_STRING_TABLE = 3
_MAX_TABLES = 200_000
_MAX_CALL_DEPTH = 4
_ASSERT = 12
# CUDBGException_t of cudadebugger.h
_EXCEPTIONS = {
    1: "illegal address",
    2: "stack overflow",
    3: "hardware stack overflow",
    4: "illegal instruction",
    5: "out-of-range shared or local address",
    6: "misaligned address",
    7: "invalid address space",
    8: "invalid program counter",
    9: "hardware stack overflow",
    10: "illegal address",
    11: "misaligned address",
    _ASSERT: "device assert",
    13: "system call error",
    14: "illegal address",
    15: "system-scope atomic on memory that cannot migrate",
    16: "invalid system-scope atomic",
    17: "out-of-range cluster address",
    18: "cluster block not present",
    19: "stack corruption",
    20: "invalid tensor memory access",
    21: "tensor memory leak",
    22: "call that needs a newer driver",
}


class CoreDump(msgspec.Struct, frozen=True, kw_only=True):
    """The contents of a core dump. One with no exception was requested, as for a hang, and locates one thread."""

    exception: str | None
    device: int
    device_name: str
    written_s: int | None = None  # seconds since 1970; from driver 565
    kernel: str | None = None  # its symbol, which for C++ is mangled
    grid: Index | None = None
    block: Index | None = None  # the first one with the exception; None if its warps had already left the GPU
    thread: Index | None = None
    faulted_blocks: int = 0
    offset: int | None = None  # of the instruction in the kernel's code
    exact: bool = False  # whether that instruction caused the exception. Otherwise the thread was stopped there.
    frames: Frames = ()  # its source line, then the lines that called it
    ptx_line: int | None = None
    binary: str | None = None  # Cubin.fingerprint


class _Table(enum.IntEnum):
    BINARY = 0x80000007
    CALL_STACK = 0x80000008
    DEVICES = 0x80000009
    CONTEXTS = 0x8000000A
    SMS = 0x8000000B
    GRIDS = 0x8000000C
    BLOCKS = 0x8000000D
    WARPS = 0x8000000E
    THREADS = 0x8000000F
    MODULES = 0x80000010
    METADATA = 0x80000016


# The fields that are read, which every driver writes, and the most entries that a table may have.
_LAYOUTS = {
    _Table.DEVICES: (struct.Struct("<Q16xI"), 256),  # name, id
    _Table.CONTEXTS: (struct.Struct("<Q"), 1024),  # handle
    _Table.MODULES: (struct.Struct("<Q"), 1_000_000),  # handle
    _Table.GRIDS: (struct.Struct("<QQ8xQQ32x3I"), 100_000),  # id, context, entry address, module, size
    _Table.SMS: (struct.Struct("<I"), 4096),  # id
    _Table.BLOCKS: (struct.Struct("<Q3I"), 256),  # grid id, index
    _Table.WARPS: (struct.Struct("<Q16xI"), 256),  # error PC, whether it is valid
    _Table.THREADS: (struct.Struct("<Q12x3II"), 64),  # PC, index, exception
    _Table.CALL_STACK: (struct.Struct("<8xQI"), 100_000),  # return address, level
}
_TIME_IN_METADATA = slice(28, 32)
_SM_WITH_EXCEPTION = struct.Struct("<8xIIQ")  # from driver 555: exception, whether the error PC is valid, error PC


class _Entry(NamedTuple):
    """One row of a table in the dump."""

    table: int  # its section's number
    row: int
    fields: tuple[Any, ...]


class _Grid(NamedTuple):
    """One kernel launch that was on the GPU."""

    id: int
    context: int
    entry_address: int
    module: int
    size: Index


class _Stop(NamedTuple):
    """A thread, or an SM whose faulted warps have left, and where it stopped."""

    device: _Entry
    exception: int
    pc: int | None
    exact: bool
    grid_id: int | None = None
    block: Index | None = None
    thread: _Entry | None = None


def read(path: str | os.PathLike[str]) -> CoreDump:
    """Read a CUDA core dump. Raises FormatError if the file is not one or is damaged, and OSError."""
    if not stat.S_ISREG((status := os.stat(path)).st_mode):
        raise FormatError("is not a regular file")
    with open(path, "rb") as file:
        elf = Elf(file, status.st_size)
        _require_cuda_dump(elf)
        return _Reader(elf).read()


def display_name(symbol: str) -> str:
    """A C++ kernel's qualified name, without template arguments and parameters. Any other name as it is."""
    at = len(prefix[0]) if (prefix := re.match(r"_Z[NL]?", symbol)) else len(symbol)
    parts = []
    while length := re.match(r"\d{1,4}", symbol[at:]):
        start = at + length.end()
        at = start + int(length[0])
        parts.append(symbol[start:at])
    return "::".join(part for part in parts if not part.startswith("_GLOBAL__N")) or symbol


def is_cpp(symbol: str) -> bool:
    """Return whether the symbol is a mangled C++ name."""
    return re.match(r"_Z[NL]?\d", symbol) is not None


def _require_cuda_dump(elf: Elf) -> None:
    if elf.type != _CORE_FILE:
        kind = "a cubin" if elf.machine == _MACHINE_CUDA else "a program, library or object file"
        raise FormatError(f"is {kind}, not a CUDA core dump")
    if elf.machine == _MACHINE_AMD_GPU:
        raise FormatError("is a core dump of an AMD GPU. Only CUDA core dumps can be read; open this one with rocgdb")
    if elf.machine != _MACHINE_CUDA:
        raise FormatError("is a core dump of a CPU process, not a CUDA core dump")


class _Reader:
    """Follows a dump's tables from its devices to the thread that stopped, and to that thread's code."""

    def __init__(self, elf: Elf) -> None:
        self._elf = elf
        self._tables: dict[tuple[int, int, int], Section] = {}
        self._strings: Section | None = None
        wanted = {*_Table, _STRING_TABLE} - {_Table.CALL_STACK}
        for count, section in enumerate(section for section in elf.sections() if section.type in wanted):
            if count > _MAX_TABLES:
                raise too_large(f"it has more than {_MAX_TABLES:,} tables")
            if section.type != _STRING_TABLE:
                self._tables[section.type, section.link, section.info] = section
            elif elf.name(section) == ".strtab":
                self._strings = section
        if sum(section.size for section in self._tables.values()) > elf.size:
            raise damaged("its tables are larger than the file")

    def read(self) -> CoreDump:
        devices = self._entries(_Table.DEVICES, _Entry(0, 0, ()))
        if not devices or self._strings is None:
            raise damaged("it names no device")
        threads = [stop for device in devices for stop in self._threads(device)]
        faulted = [stop for stop in threads if stop.exception]
        stops = faulted or [stop for device in devices for stop in self._faulted_sms(device)] or threads
        if not stops:
            raise FormatError("holds no exception, and no kernel was running when it was written")
        stop = min(stops, key=lambda each: (not each.exact, (each.block or ())[::-1]))
        name, device_id = stop.device.fields
        same_grid = (each for each in faulted if (each.device, each.grid_id) == (stop.device, stop.grid_id))
        metadata = self._tables.get((_Table.METADATA, 0, 0))
        written = self._elf.content(metadata)[_TIME_IN_METADATA] if metadata else b""
        dump = CoreDump(
            exception=_EXCEPTIONS.get(stop.exception, f"exception {stop.exception}") if stop.exception else None,
            device=device_id,
            device_name=self._elf.string(self._strings, name)[:200],
            written_s=int.from_bytes(written, "little") or None,
            block=stop.block,
            thread=stop.thread.fields[1:4] if stop.thread else None,
            faulted_blocks=len({each.block for each in same_grid}),
        )
        return self._with_code(dump, stop)

    def _entries(self, kind: _Table, parent: _Entry) -> list[_Entry]:
        """Return the rows of the table of this kind that belongs to `parent`."""
        section = self._tables.get((kind, parent.table, parent.row))
        if section is None:
            return []
        rows = self._elf.entries(section, *_LAYOUTS[kind])
        return [_Entry(section.number, row, fields) for row, fields in enumerate(rows)]

    def _threads(self, device: _Entry) -> Iterator[_Stop]:
        """One thread of each warp: one with an exception, if there is any."""
        for sm in self._entries(_Table.SMS, device):
            for block in self._entries(_Table.BLOCKS, sm):
                for warp in self._entries(_Table.WARPS, block):
                    if not (threads := self._entries(_Table.THREADS, warp)):
                        continue
                    thread = max(threads, key=lambda each: each.fields[-1] != 0)
                    pc, exception = thread.fields[0], thread.fields[-1]
                    error_pc, has_error_pc = warp.fields
                    # A warp runs on after a bad access, so its own PC is often lines further.
                    # After an assert it is the address that the call to __assertfail returns to.
                    if has_error_pc or exception == _ASSERT:
                        pc = error_pc if has_error_pc else pc - 1
                    exact = bool(exception and has_error_pc) or exception == _ASSERT
                    yield _Stop(device, exception, pc, exact, block.fields[0], block.fields[1:], thread)

    def _faulted_sms(self, device: _Entry) -> Iterator[_Stop]:
        """Yield a stop for each SM that has an exception. Drivers before 555 do not record these."""
        section = self._tables.get((_Table.SMS, device.table, device.row))
        if section is None or section.entry_size < _SM_WITH_EXCEPTION.size:
            return
        for exception, has_error_pc, error_pc in self._elf.entries(section, _SM_WITH_EXCEPTION, section.size):
            if exception:
                yield _Stop(device, exception, error_pc if has_error_pc else None, bool(has_error_pc))

    def _with_code(self, dump: CoreDump, stop: _Stop) -> CoreDump:
        """Return the dump with the kernel, grid, binary and source lines of the place where it stopped."""
        rows = (entry.fields for entry in self._entries(_Table.GRIDS, stop.device))
        grids = [_Grid._make((*fields[:4], fields[4:])) for fields in rows]
        grid = next((each for each in grids if each.id == stop.grid_id), None)
        addresses = [] if stop.pc is None else [stop.pc, *self._callers(stop.thread)]
        for cubin in self._binaries(stop.device, grid):
            # An assert or a printf runs the driver's code, which is in no module. Its caller then counts.
            inside = [address for address in addresses if cubin.function_at(address)]
            function = cubin.function_at(inside[0]) if inside else None
            kernel = cubin.function_at(grid.entry_address) if grid else function
            if kernel is None:
                continue
            same_kernel = [grid] if grid else [each for each in grids if each.entry_address == kernel.address]
            size = same_kernel[0].size if len(same_kernel) == 1 else None
            dump = msgspec.structs.replace(dump, kernel=kernel.symbol, grid=size, binary=cubin.fingerprint())
            if function is None:
                return dump
            return msgspec.structs.replace(
                dump,
                offset=(inside[0] - function.address) // INSTRUCTION_BYTES * INSTRUCTION_BYTES,
                exact=stop.exact,
                frames=tuple(frame for address in inside for frame in cubin.frames_at(address)),
                ptx_line=cubin.ptx_line_at(inside[0]),
            )
        return msgspec.structs.replace(dump, grid=grid.size if grid else None)

    def _callers(self, thread: _Entry | None) -> list[int]:
        """An address within each call on the thread's stack, innermost first."""
        key = (_Table.CALL_STACK, thread.table, thread.row) if thread else None
        stacks = (each for each in self._elf.sections() if (each.type, each.link, each.info) == key)
        if key is None or (stack := next(stacks, None)) is None:
            return []
        calls = sorted(self._elf.entries(stack, *_LAYOUTS[_Table.CALL_STACK]), key=lambda call: call[1])
        return [return_address - 1 for return_address, _level in calls[:_MAX_CALL_DEPTH]]

    def _binaries(self, device: _Entry, grid: _Grid | None) -> Iterator[Cubin]:
        """The binary of the grid's module, or without a grid all the device's binaries."""
        for context in self._entries(_Table.CONTEXTS, device):
            for module in self._entries(_Table.MODULES, context):
                section = self._tables.get((_Table.BINARY, module.table, module.row))
                if section and (grid is None or (context.fields[0], module.fields[0]) == (grid.context, grid.module)):
                    yield Cubin(self._elf.embedded(section))
