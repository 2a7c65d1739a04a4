"""How a replay reports: a file of JSON lines, each written before the step that it announces, and texts beside it.

A compiler that aborts therefore leaves all that it had done, and the name of what it was doing.
"""

import json
import os
from typing import Any

EVENTS = "events"
LOG = "log"  # all that was printed on fd 2
SOURCE = "replayed.source"
JOBS_CUBIN = "job.cubin"
JOBS_CODE = "job.code"  # its instructions alone


class Events:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._descriptor = os.open(os.path.join(folder, EVENTS), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def send(self, event: str, **fields: Any) -> None:
        line = json.dumps({"event": event, "log_size": os.fstat(2).st_size, **fields}).encode() + b"\n"
        if os.write(self._descriptor, line) < len(line):
            raise OSError("the disk is full")

    def keep(self, name: str, content: str | bytes) -> str:
        """Writes a file for the reader of the events, whole or not at all, and returns its name."""
        with open(self.path("partial"), "wb") as file:
            file.write(content if isinstance(content, bytes) else content.encode(errors="replace"))
        os.replace(self.path("partial"), self.path(name))
        return name

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)
