"""Finds and reads the core dumps of GPU_FAULTS=dump, and bounds the disk that they take. No dump leaves its host."""

import contextlib
import os
import re
import time
from pathlib import Path

import msgspec

from triton_trace_proto import folder
from triton_trace_proto.cuda import core_dump
from triton_trace_proto.cuda.elf import FormatError
from triton_trace_proto.gpu_events import GpuRecord

DUMP_SHARE = 0.1  # of TRITON_TRACE_MAX_DISK
_NAME = re.compile(r"(?P<process>.*\.\d+)\.\d{1,10}\.nvcudmp")
_UNREAD_SECONDS = 600  # A younger dump may still wait for its sidecar, which can be on another host.


def find(trace_folder: str, process: str, started_ns: int) -> Path | None:
    """The first dump of the process `HOST.PID`. An earlier process may have had its id, as in a container."""
    own = (path for path, name in _dumps(trace_folder) if name["process"] == process)
    since_ns = started_ns - 10**9  # file times are coarse
    return min((path for path in own if written_ns(path) >= since_ns), key=written_ns, default=None)


def written_ns(dump: Path) -> int:
    """Returns when a dump was modified. The time in its name can be that of the driver's start, which is too early."""
    try:
        return dump.stat().st_mtime_ns
    except OSError:  # another sidecar has just removed it
        return 0


def with_dump(record: GpuRecord, path: Path) -> GpuRecord:
    """The record with what the dump says, or with why it cannot be read."""
    record = msgspec.structs.replace(record, dump_path=os.fsencode(path).decode(errors="backslashreplace"))
    try:
        record.dump = core_dump.read(path)
    except FormatError as error:
        record.dump_problem = str(error)
    except OSError as error:
        record.dump_problem = f"cannot be read: {error.strerror}"
    return record


def tidy(trace_folder: str, max_disk: int, read: Path) -> None:
    """Makes the dump that was just `read` private, and removes the oldest dumps that exceed their share."""
    statuses = {}
    for path, _ in _dumps(trace_folder):
        with contextlib.suppress(OSError):
            statuses[path] = path.lstat()
            if path == read:
                path.chmod(0o600)
    excess = sum(map(folder.disk_usage, statuses.values())) - max_disk * DUMP_SHARE
    for path, status in sorted(statuses.items(), key=lambda pair: pair[1].st_mtime):
        if excess > 0 and (path == read or time.time() - status.st_mtime > _UNREAD_SECONDS):
            with contextlib.suppress(OSError):
                path.unlink()
                excess -= folder.disk_usage(status)


def _dumps(trace_folder: str) -> list[tuple[Path, re.Match[str]]]:
    try:
        paths = list(Path(folder.gpu_dumps(trace_folder)).iterdir())
    except OSError:
        return []
    return [(path, name) for path in paths if (name := _NAME.fullmatch(path.name)) and not path.is_symlink()]
