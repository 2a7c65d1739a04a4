"""Converts the journals of a folder before it is read, so that a reader also sees what running jobs have recorded."""

import contextlib
import glob
import logging
from pathlib import Path

from triton_trace.sidecar import control
from triton_trace.spool import locks
from triton_trace_proto import disk
from triton_trace_proto import folder as layout

_log = logging.getLogger("triton_trace_collector")


class Journals:
    """The journals of one trace folder. If it is read-only or full, they are converted into the temporary `outbox`."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._converted: set[tuple[Path, int, bool]] = set()
        writable = all(disk.has_room(spool.path) for spool in layout.spools(folder))
        self._scratch = None if writable else disk.scratch_folder()
        self.outbox = self._scratch.name if self._scratch else None

    def convert(self) -> None:
        """Turns new records into outbox messages, if a journal has grown or its process has ended since last time."""
        files = self._files()
        if not files <= self._converted:
            if problem := control.catch_up(self._folder, self.outbox):
                _log.warning("The newest compiles may be missing: %s.", problem)
            self._converted = files

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def _files(self) -> set[tuple[Path, int, bool]]:
        """Each journal file, with its size and whether a live process has it locked."""
        files = set()
        for spool in layout.spools(self._folder):
            # Path.glob would raise if a journal is removed meanwhile.
            for file in (Path(spool.journals, name) for name in glob.glob("*/*", root_dir=spool.journals)):
                with contextlib.suppress(OSError):  # the sidecar removes what it has converted
                    files.add((file, file.stat().st_size, locks.is_locked(str(file))))
        return files
