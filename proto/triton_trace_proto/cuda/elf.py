"""Reads the sections of a 64-bit ELF file on demand, checking every offset and size against the file.

pyelftools would build an object for each of a dump's sections, of which there are three for every thread on the GPU.
"""

import io
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

MAGIC = b"\x7fELF"
MAX_SECTIONS = 4_000_000  # A full GPU has about 300,000 threads.
MAX_READ_BYTES = 128 << 20

_MAX_NAMED_SECTIONS = 200_000
_MAX_STRING_BYTES = 4096
_HEADER = struct.Struct("<4sBB10xHH20xQ10xHHH")
_SECTION = struct.Struct("<II8xQQQII8xQ")
_SECTIONS_PER_READ = 16384
_INDEX_IS_IN_FIRST_SECTION = 0xFFFF
_NO_CONTENT = 8  # SHT_NOBITS


class FormatError(ValueError):
    """The file cannot be read. The message completes a sentence that begins with the file's name."""


class Section(NamedTuple):
    number: int
    name_offset: int
    type: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    entry_size: int


def damaged(what: str) -> FormatError:
    """Return the error to raise for a damaged file."""
    return FormatError(f"is damaged: {what}")


def too_large(what: str) -> FormatError:
    """Return the error to raise for a file that exceeds a limit."""
    return FormatError(f"is damaged or too large to read: {what}")


class Elf:
    """The ELF file that takes `size` bytes of `file`, from `start` on."""

    def __init__(self, file: BinaryIO, size: int, start: int = 0) -> None:
        self._file, self._start, self.size = file, start, size
        if self._read(0, min(size, len(MAGIC))) != MAGIC:
            raise FormatError("is not an ELF file" if size else "is empty")
        header = _HEADER.unpack(self._read(0, _HEADER.size))
        _, word_size, byte_order, self.type, self.machine, self._table, self._header_size, *_ = header
        self._count, self._names_index = header[-2:]
        if (word_size, byte_order) != (2, 1):
            raise FormatError("is not a 64-bit, little-endian ELF file")

    def sections(self) -> Iterator[Section]:
        if not self._table:
            raise FormatError("is incomplete: it has no table of sections")
        if self._header_size != _SECTION.size:
            raise damaged(f"its section headers have {self._header_size} bytes each")
        count = self._count or self.section(0).size
        if count > MAX_SECTIONS:
            raise too_large(f"it has {count:,} sections")
        self._check_range(self._table, count * _SECTION.size)
        for first in range(0, count, _SECTIONS_PER_READ):
            size = min(_SECTIONS_PER_READ, count - first) * _SECTION.size
            headers = _SECTION.iter_unpack(self._read(self._table + first * _SECTION.size, size))
            for number, fields in enumerate(headers, first):
                yield Section(number, *fields)

    def section(self, number: int) -> Section:
        return Section(number, *_SECTION.unpack(self._read(self._table + number * _SECTION.size, _SECTION.size)))

    def name(self, section: Section) -> str:
        number = self.section(0).link if self._names_index == _INDEX_IS_IN_FIRST_SECTION else self._names_index
        return self.string(self.section(number), section.name_offset)

    def sections_by_name(self) -> dict[str, Section]:
        found = {}
        for section in self.sections():
            if section.number > _MAX_NAMED_SECTIONS:
                raise too_large(f"a binary in it has more than {_MAX_NAMED_SECTIONS:,} sections")
            found[self.name(section)[:256]] = section
        return found

    def content(self, section: Section) -> bytes:
        return self._read(section.offset, section.size)

    def string(self, table: Section, offset: int) -> str:
        """Return the string at this offset of a string table."""
        if offset >= table.size:
            raise damaged("a name lies outside its table")
        text = self._read(table.offset + offset, min(table.size - offset, _MAX_STRING_BYTES))
        return text.partition(b"\0")[0].decode(errors="replace")

    def entries(self, section: Section, layout: struct.Struct, limit: int) -> list[tuple[Any, ...]]:
        """The first fields of each entry of a table. Newer writers append fields, which are skipped."""
        if not section.size:
            return []
        if section.entry_size < layout.size or section.size % section.entry_size:
            raise damaged(f"the entries of section {section.number} have {section.entry_size} bytes each")
        if (count := section.size // section.entry_size) > limit:
            raise too_large(f"section {section.number} has {count:,} entries")
        content = self.content(section)
        return [layout.unpack_from(content, offset) for offset in range(0, section.size, section.entry_size)]

    def embedded(self, section: Section) -> "Elf":
        """Open the ELF file that is stored inside a section."""
        self._check_range(section.offset, section.size)
        try:
            return Elf(self._file, section.size, self._start + section.offset)
        except FormatError:
            raise damaged(f"section {section.number} should hold a binary, and does not") from None

    def _check_range(self, offset: int, size: int) -> None:
        if offset + size > self.size:
            raise FormatError(f"is cut short or damaged: it needs {offset + size:,} bytes where it has {self.size:,}")

    def _read(self, offset: int, size: int) -> bytes:
        self._check_range(offset, size)
        if size > MAX_READ_BYTES:
            raise too_large(f"one of its sections has {size:,} bytes")
        self._file.seek(self._start + offset)
        if len(content := self._file.read(size)) < size:
            raise FormatError("was cut short while it was read")
        return content


def read_sections(binary: bytes) -> list[tuple[str, bytes]]:
    """Return the name and content of each section of a cubin or hsaco, or none if it is not a sound ELF file."""
    try:
        elf = Elf(io.BytesIO(binary), len(binary))
        stored = [section for section in elf.sections() if section.type != _NO_CONTENT]
        # Sections may share their content, but not so much that a small file could fill the memory.
        if sum(section.size for section in stored) > 4 * len(binary):
            return []
        return [(elf.name(section)[:64], elf.content(section)) for section in stored]
    except FormatError:
        return []
