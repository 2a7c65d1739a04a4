"""Reports progress to the processes that wait for the sidecar. Their side is in spool/waiting.py."""

import contextlib
import json
import os
from dataclasses import dataclass

from triton_trace.spool import locks
from triton_trace.spool.waiting import ANSWER_BYTES, Progress
from triton_trace_proto import folder


@dataclass
class Waiter:
    """A process that waits for the sidecar, and how far the work that it waits for has come."""

    path: str
    goal: str
    owner_key: str  # empty if it waits for the recipes of all jobs
    failures_before: int
    drops_before: int
    converted: bool = False
    last_message_ns: int = 0  # it waits for no later message: a busy neighbour must not keep it waiting
    replayed: bool = False  # none of its recipes is left
    awaits_drop_counts: bool = False
    reported: Progress | None = None

    def report(self, progress: Progress) -> None:
        if progress != self.reported:
            self.reported = progress
            shortened = progress._replace(problem=_truncate(progress.problem), note=_truncate(progress.note))
            answer = json.dumps(shortened, ensure_ascii=False).encode()
            with contextlib.suppress(FileNotFoundError), open(self.path, "r+b") as file:
                file.write(answer.ljust(ANSWER_BYTES))


def _truncate(text: str | None) -> str | None:
    return text and text.encode(errors="replace")[: ANSWER_BYTES // 5].decode(errors="ignore")


class Waiters:
    def __init__(self, spool: folder.Spool) -> None:
        self._path = spool.waiters
        self._known: dict[str, Waiter] = {}

    def refresh(self, failures: int = 0, drops: int = 0) -> list[Waiter]:
        """Return the live waiters, and delete the files of dead ones. A new waiter counts from these totals."""
        known, self._known = self._known, {}
        for name in folder.visible_files(self._path):
            path = os.path.join(self._path, name)
            if locks.is_locked(path):
                rest, _, goal = name.rpartition(".")
                self._known[name] = known.get(name) or Waiter(path, goal, rest.partition(".")[2], failures, drops)
            else:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
        return list(self._known.values())
