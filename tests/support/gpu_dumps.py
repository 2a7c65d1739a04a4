"""Real CUDA core dumps (see tests/data/gpu-dumps.md), and ways to edit them."""

import functools
import re
import struct
import subprocess
import tarfile
import tempfile
from dataclasses import dataclass

from tests.support.programs import ROOT

BINARY, CALL_STACK, DEVICES, SMS, GRIDS, BLOCKS, WARPS, THREADS = (
    0x80000000 + number for number in (7, 8, 9, 11, 12, 13, 14, 15)
)
KERNEL_ADDRESS = 0x7FA98F7A3300  # of `lookup` in the dump `graph`
_SECTION = struct.Struct("<IIQQQQIIQQ")


@functools.cache
def fixture(name):
    with tarfile.open(ROOT / "tests/data/gpu-dumps.tar.xz") as archive:
        return archive.extractfile(name).read()


@dataclass
class Section:
    name: int
    type: int
    flags: int
    address: int
    offset: int
    link: int
    info: int
    entry_size: int
    content: bytearray

    def entries(self):
        size = self.entry_size
        return [memoryview(self.content)[at : at + size] for at in range(0, len(self.content), size or 1)]

    def resize_entries(self, size):
        self.content = bytearray().join(bytes(entry[:size]).ljust(size, b"\xee") for entry in self.entries())
        self.entry_size = size


def sections_of(elf):
    table, count = struct.unpack_from("<Q12xH", elf, 0x28)
    headers = _SECTION.iter_unpack(elf[table : table + count * _SECTION.size])
    return [Section(*h[:5], *h[6:8], h[9], bytearray(elf[h[4] : h[4] + h[5]])) for h in headers]


class Dump:
    def __init__(self, content):
        self.header, self.sections = bytearray(content[:64]), sections_of(content)

    def of(self, type):
        return [section for section in self.sections if section.type == type]

    def entries(self, type):
        return [entry for section in self.of(type) for entry in section.entries()]

    def to_bytes(self):
        body, headers = bytearray(self.header), []
        for s in self.sections:
            fields = (s.name, s.type, s.flags, s.address, len(body), len(s.content), s.link, s.info, 0, s.entry_size)
            headers.append(_SECTION.pack(*fields))
            body += s.content
        struct.pack_into("<Q", body, 0x28, len(body))
        return bytes(body + b"".join(headers))


def loaded(cubin, address=KERNEL_ADDRESS):
    """A cubin of one kernel as the driver loads it: with its code's address in symbols, line tables and headers."""
    image, sections = bytearray(cubin), sections_of(cubin)
    (table,) = struct.unpack_from("<Q", cubin, 0x28)
    code = next(number for number, section in enumerate(sections) if section.flags & 4)
    struct.pack_into("<Q", image, table + code * _SECTION.size + 16, address)
    symbols, values = next(section for section in sections if section.type == 2), []
    for number, (section, value) in enumerate(struct.iter_unpack("<6xHQ8x", symbols.content)):
        values.append(value + address * (section == code))
        struct.pack_into("<Q", image, symbols.offset + number * 24 + 8, values[-1])
    for relocations in (section for section in sections if section.type == 4):
        for offset, symbol, addend in struct.iter_unpack("<Q4xIq", relocations.content):
            struct.pack_into("<Q", image, sections[relocations.info].offset + offset, values[symbol] + addend)
    return bytes(image)


def disassembly(cubin, *flags):
    from triton import knobs

    with tempfile.NamedTemporaryFile() as file:
        file.write(cubin)
        file.flush()
        command = [knobs.nvidia.nvdisasm.path, "--print-code", *flags, file.name]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def offsets_of(cubin, opcode):
    return [int(offset, 16) for offset in re.findall(rf"/\*(\w+)\*/ +(?:@\S+ +)?{opcode}", disassembly(cubin))]


def dump_of(cubin, offset):
    """The real dump of an illegal address in block 700, with this cubin in it and the error at this instruction."""
    dump = Dump(fixture("graph.nvcudmp"))
    (binary,) = dump.of(BINARY)
    binary.content = bytearray(loaded(cubin))
    for warp in dump.entries(WARPS):
        struct.pack_into("<Q", warp, 0, KERNEL_ADDRESS + offset)
    dump.of(0x80000016)[0].content[28:32] = bytes(4)  # when it was written
    return dump.to_bytes()
