"""Reads a journal, while it grows or after its process has died. Damage never costs an intact record."""

import contextlib
import json
import os
import shutil
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, BinaryIO

from triton_trace.journal import format
from triton_trace.spool import locks

DAMAGED = "the journal is damaged"
_SCAN_BYTES = 1 << 16


class NewerJournalError(Exception):
    """The journal was written by a later release. It must be left where it is."""


@dataclass(frozen=True)
class StoredRecord:
    """One intact record of a segment. `decoding.from_fields` gives its fields their type."""

    fields: dict[str, Any]
    blobs: list[bytes]
    segment: int

    @property
    def number(self) -> int | None:
        """Its position in the journal. A `process` record has none."""
        return self.fields.get("n")


@dataclass(frozen=True)
class Gap:
    """Records that were dropped or damaged, numbered from `first`."""

    first: int
    count: int
    reason: str


class JournalReader:
    def __init__(self, path: str) -> None:
        self.path = path
        self.segment = 0
        self._offset = 0
        self._next: int | None = None
        self._ends_in_damage = False

    def is_alive(self) -> bool:
        return locks.is_locked(os.path.join(self.path, format.ALIVE))

    def is_original(self, stamp: str) -> bool:
        """Returns whether the journal lies where its process wrote it, and only this user could change it since."""
        try:
            folder, status = os.stat(self.path), os.stat(os.path.join(self.path, format.STAMP))
        except OSError:
            return False
        return folder.st_uid == os.getuid() and not folder.st_mode & 0o022 and format.stamp_of(status) == stamp

    def read(self, *, alive: bool) -> Iterator[StoredRecord | Gap]:
        """Yields the records and gaps that are new since the last call.

        Call `is_alive` first and pass its answer, so that a dead process's journal is read to its end.
        """
        numbers = [number for number in self._segment_numbers() if number >= self.segment]
        for number in numbers:
            if number > self.segment:
                self.segment, self._offset = number, 0
            with contextlib.suppress(FileNotFoundError), open(self._segment_path(number), "rb") as file:
                for record in self._read_records(file, growing=alive and number == numbers[-1]):
                    if gap := self._gap_before(record):
                        yield gap
                    yield record
        if not alive and (gap := self.unwritten()):
            self._next, self._ends_in_damage = gap.first + gap.count, False
            yield gap

    def unwritten(self) -> Gap | None:
        """Returns the gap after the last record that was read, if later records were dropped or damaged."""
        first = self._next or 0
        with contextlib.suppress(OSError, ValueError, TypeError), open(os.path.join(self.path, format.ALIVE)) as file:
            made, reason = json.load(file)
            if made > first:
                return Gap(first, int(made) - first, str(reason))
        return Gap(first, 1, DAMAGED) if self._ends_in_damage else None

    def remove_before(self, segment: int) -> None:
        for number in self._segment_numbers():
            if number < segment:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(self._segment_path(number))

    def remove(self) -> None:
        # Renamed first: were this cut short, what is left could be read as a journal that had dropped records.
        removed = os.path.join(os.path.dirname(self.path), f".{os.path.basename(self.path)}.removed")
        with contextlib.suppress(FileNotFoundError):
            os.rename(self.path, removed)
        shutil.rmtree(removed, ignore_errors=True)

    def _gap_before(self, record: StoredRecord) -> Gap | None:
        number, fields = record.number, record.fields
        if number is None:
            if self._next is None:  # earlier segments were converted and removed, unless this is the first
                self._next = 0 if self.segment == 1 else fields.get("next")
            return None
        first = self._next if self._next is not None else 0 if self.segment == 1 else number
        self._next, self._ends_in_damage = max(first, number + 1), False
        return Gap(first, number - first, str(fields.get("gap", DAMAGED))) if number > first else None

    def _read_records(self, file: BinaryIO, *, growing: bool) -> Iterator[StoredRecord]:
        size = os.fstat(file.fileno()).st_size
        while self._offset < size:
            file.seek(self._offset)
            head = file.read(format.HEAD_BYTES)
            lengths = self._parse_head(head)
            end = self._offset + format.HEAD_BYTES + (lengths[0] + lengths[1] if lengths else 0)
            if end > size and growing:
                return  # it is being written
            record = self._read_record(file, *lengths) if lengths and end <= size else None
            if record is None:
                self._offset, self._ends_in_damage = _find_magic(file, self._offset + 1, size), True
            else:
                self._offset = end
                yield record

    def _parse_head(self, head: bytes) -> tuple[int, int, int] | None:
        """Returns the lengths of a record's JSON and blobs, and their CRC. None if the head is damaged."""
        body, check = head[: format.HEAD.size], head[format.HEAD.size :]
        if len(head) < format.HEAD_BYTES or check != format.HEAD_CHECK.pack(zlib.crc32(body)):
            return None
        magic, version, text_bytes, blob_bytes, crc = format.HEAD.unpack(body)
        if magic == format.MAGIC and version > format.FORMAT:
            raise NewerJournalError(
                f"{self.path} has format {version}, and this release reads up to {format.FORMAT}: upgrade triton-trace"
            )
        return (text_bytes, blob_bytes, crc) if magic == format.MAGIC else None

    def _read_record(self, file: BinaryIO, text_bytes: int, blob_bytes: int, crc: int) -> StoredRecord | None:
        text, body = file.read(text_bytes), file.read(blob_bytes)
        if zlib.crc32(body, zlib.crc32(text)) != crc:
            return None
        try:
            fields = json.loads(text)
            if b"\\ud" in text:
                fields = _escape_surrogates(fields)
            blobs, start = [], 0
            for size in fields.get("sizes", ()):
                blobs.append(body[start : start + size])
                start += size
            numbered = all(isinstance(fields.get(key, 0), int) for key in ("n", "next"))
        except (ValueError, TypeError, AttributeError, RecursionError):
            return None
        return StoredRecord(fields, blobs, self.segment) if numbered else None

    def _segment_numbers(self) -> list[int]:
        try:
            stems = [name.removesuffix(format.SEGMENT_SUFFIX) for name in os.listdir(self.path)]
        except (FileNotFoundError, NotADirectoryError):
            return []
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def _segment_path(self, number: int) -> str:
        return os.path.join(self.path, format.segment_name(number))


def _escape_surrogates(value: Any) -> Any:
    """Escapes lone surrogates, which come from file names that are not UTF-8 and which OTLP cannot hold."""
    if isinstance(value, dict):
        return {_escape_surrogates(key): _escape_surrogates(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_escape_surrogates(each) for each in value]
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value


def _find_magic(file: BinaryIO, offset: int, size: int) -> int:
    while offset < size:
        file.seek(offset)
        found = file.read(_SCAN_BYTES + len(format.MAGIC) - 1).find(format.MAGIC)
        if found >= 0:
            return offset + found
        offset += _SCAN_BYTES
    return size
