"""Appends records to this process's journal."""

import contextlib
import json
import os
import threading
import time
from collections import deque
from collections.abc import Mapping, Sequence

from triton_trace.base import guard
from triton_trace.journal import format
from triton_trace.spool import locks
from triton_trace_proto import folder

# Of MAX_DISK. The outbox has half, and the rest is slack for segments that other processes have begun.
JOURNAL_SHARE = 0.4
_SEGMENT_BYTES = 1 << 20  # small, since each of a host's hundreds of idle compile workers keeps its last one
_SEGMENTS_PER_MEASURE = 8
_RETRY_SECONDS = 1.0
_MAX_PARTS = 512  # below any system's IOV_MAX


class _RecordTooLargeError(OSError):
    pass


class JournalWriter:
    """Appends records to segment files. A record that cannot be written is dropped and counted, never waited for."""

    def __init__(self, spool: folder.Spool, max_disk: int) -> None:
        self._spool = spool
        self._budget = int(max_disk * JOURNAL_SHARE)
        self._segment_bytes = min(_SEGMENT_BYTES, max_disk // 64)
        self.lock = threading.RLock()
        self._path = self._stamp = ""
        self._alive: locks.OwnedFile | None = None
        self._segment: locks.OwnedFile | None = None
        self._segments = 0
        self._segment_room = 0
        self._unmeasured_bytes = 0
        self._process: Mapping[str, object] = {}
        self._written_process: Mapping[str, object] | None = None
        self._next_number = 0
        self._after_last_written = 0
        self._gap_reason: str | None = None
        self._retry_at = 0.0
        self._waiting: deque[tuple[dict[str, object], Sequence[bytes]]] = deque()
        self._is_writing = False
        self.dropped = 0

    @property
    def is_open(self) -> bool:
        return self._alive is not None

    @property
    def is_behind(self) -> bool:
        return bool(self._waiting)

    def describe(self, process: Mapping[str, object]) -> None:
        """Sets the fields of the Process record that is written before the next record."""
        self._process = process

    def append(self, fields: dict[str, object], blobs: Sequence[bytes] = ()) -> None:
        """Writes a record. If a signal handler or finalizer calls this during a write, its record is queued."""
        with self.lock:
            self._waiting.append((fields, blobs))
            if self._is_writing:  # if the handler never returns, this is how its records are counted
                self._note_unwritten(self._next_number + len(self._waiting), "a signal handler interrupted the writing")
            else:
                self._write_waiting()

    def close(self) -> None:
        with self.lock:
            self._close_segment()
            if self._alive is not None:
                self._alive.close()
                self._alive = None

    def _write_waiting(self) -> None:
        try:
            self._is_writing = True
            while self._waiting:
                self._append(*self._waiting.popleft())
        finally:
            self._is_writing = False
            if self._waiting:
                self._write_waiting()

    def _append(self, fields: dict[str, object], blobs: Sequence[bytes]) -> None:
        number, self._next_number = self._next_number, self._next_number + 1
        # This reason stays if anything below raises.
        gap, self._gap_reason = self._gap_reason, "an exception interrupted the writing"
        if gap and time.monotonic() < self._retry_at:
            self._drop(gap)
            return
        try:
            self._write(format.encode({**fields, "n": number, **({"gap": gap} if gap else {})}, blobs))
        except OSError as error:
            if guard.is_from_signal_handler(error):
                raise
            self._retry_at = time.monotonic() + (0 if isinstance(error, _RecordTooLargeError) else _RETRY_SECONDS)
            self._close_segment()
            reason = error.strerror or str(error)
            self._drop(reason)
            guard.warn(f"records are being dropped: {reason} ({self._spool.folder}). The job is not affected.")
        else:
            self._after_last_written, self._gap_reason = number + 1, None

    def _write(self, parts: list[bytes]) -> None:
        if self._alive is None or not self._alive.links():
            self._open_journal()  # again, when the folder was removed or the job closed our descriptors
        size = sum(map(len, parts))
        if self._segment is None or size > self._segment_room or not self._segment.links():
            self._open_segment(size)
        process = self._process  # read once, since another thread may describe the process during the write
        if self._written_process is not process:
            fields = {**process, "type": "process", "next": self._after_last_written, "stamp": self._stamp}
            parts = [*format.encode(fields), *parts]
        assert self._segment is not None
        self._segment_room -= _write_all(self._segment.fd, parts)
        self._written_process = process

    def _open_journal(self) -> None:
        self.close()
        folder.prepare(self._spool.folder)
        folder.make_private(self._spool.journals)
        name = f"{time.time_ns():020d}-{os.urandom(4).hex()}"
        partial = os.path.join(self._spool.journals, f".{name}")
        os.mkdir(partial, 0o700)
        try:
            self._alive = locks.create_locked(os.path.join(partial, format.ALIVE), b" " * format.ALIVE_BYTES)
        except OSError:
            os.rmdir(partial)
            raise
        self._path = os.path.join(self._spool.journals, name)
        try:
            stamp = os.path.join(partial, format.STAMP)
            os.close(os.open(stamp, os.O_CREAT | os.O_WRONLY, 0o600))
            self._stamp = format.stamp_of(os.stat(stamp))
            os.rename(partial, self._path)
        except OSError:
            self.close()
            raise

    def _open_segment(self, first_record: int) -> None:
        self._close_segment()
        if max(first_record, self._segment_bytes) > self._unmeasured_bytes:
            free = self._budget - _journal_bytes(self._spool.folder)
            if first_record > free:
                if free < self._segment_bytes:  # else only this one record is too large
                    raise OSError("TRITON_TRACE_MAX_DISK is reached")
                raise _RecordTooLargeError("a record is larger than TRITON_TRACE_MAX_DISK allows")
            # Other processes take from the same space, so only a little of it is used unmeasured.
            self._unmeasured_bytes = max(
                min(self._segment_bytes * _SEGMENTS_PER_MEASURE, free // 64), min(self._segment_bytes, free)
            )
        room = min(self._segment_bytes, self._unmeasured_bytes)
        self._unmeasured_bytes -= max(room, first_record)
        self._segments += 1
        path = os.path.join(self._path, format.segment_name(self._segments))
        self._segment = locks.OwnedFile(path, os.O_WRONLY | os.O_APPEND)
        self._segment_room, self._written_process = room, None

    def _close_segment(self) -> None:
        if self._segment is not None:
            self._segment.close()
            self._segment = None

    def _drop(self, reason: str) -> None:
        self._gap_reason, self.dropped = reason, self.dropped + 1
        self._note_unwritten(self._next_number, reason)

    def _note_unwritten(self, next_number: int, reason: str) -> None:
        """Notes in the `alive` file how far records were numbered, so that the reader can count the missing ones."""
        if self._alive is not None and self._alive.links():
            with contextlib.suppress(OSError):
                note = json.dumps([next_number, reason[:96]]).encode()
                os.pwrite(self._alive.fd, note.ljust(format.ALIVE_BYTES), 0)


def _write_all(fd: int, parts: list[bytes]) -> int:
    size = sum(map(len, parts))
    written = os.writev(fd, parts[:_MAX_PARTS])
    if written < size:
        rest = memoryview(b"".join(parts))[written:]
        while rest:
            rest = rest[os.write(fd, rest) :]
    return size


def _journal_bytes(trace_folder: str) -> int:
    total = 0
    for spool in folder.spools(trace_folder):
        for parent, journals, files in os.walk(spool.journals):
            for name in (*journals, *files):
                with contextlib.suppress(FileNotFoundError, PermissionError):  # the sidecar removes segments meanwhile
                    total += folder.disk_usage(os.stat(os.path.join(parent, name)))
    return total
