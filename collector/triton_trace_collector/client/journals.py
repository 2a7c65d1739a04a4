"""Has a folder's journals turned into outbox messages. That is the tracer's code, so it runs in another process."""

import contextlib
import fcntl
import os
import subprocess
import sys
import warnings
from pathlib import Path

from triton_trace_proto import disk
from triton_trace_proto import folder as layout


class Journals:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._converted: set[tuple[Path, int, bool]] = set()
        writable = all(disk.has_room(spool.path) for spool in layout.spools(folder))
        self._scratch = None if writable else disk.scratch_folder()
        self.outbox = self._scratch.name if self._scratch else None  # for a folder that is read-only or full

    def convert(self) -> None:
        """Does nothing unless a journal has grown, or its process has ended, since the last time."""
        state = self._state()
        if state <= self._converted:
            return
        command = [sys.executable, "-m", "triton_trace.sidecar", self._folder, *filter(None, [self.outbox])]
        found_here = {"PYTHONPATH": os.pathsep.join(os.path.abspath(entry) for entry in sys.path if entry)}
        ended = subprocess.run(
            command, cwd="/", env=os.environ | found_here, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        self._converted = state
        if ended.returncode:
            problem = (ended.stderr.strip().splitlines() or [f"exit code {ended.returncode}"])[-1]
            warnings.warn(f"The newest compiles may be missing: {problem}", stacklevel=4)

    def close(self) -> None:
        if self._scratch:
            self._scratch.cleanup()

    def _state(self) -> set[tuple[Path, int, bool]]:
        state = set()
        for spool in layout.spools(self._folder):
            for file in Path(spool.journals).glob("*/*") if spool.is_local else ():
                with contextlib.suppress(OSError):  # the sidecar removes what it has converted
                    state.add((file, file.stat().st_size, _is_locked(file)))
        return state


def _is_locked(file: Path) -> bool:
    with open(file, "rb") as opened:
        try:
            fcntl.flock(opened, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
