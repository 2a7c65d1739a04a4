"""The sidecar's side of waiting.py: tells each waiter how far its work has come."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import dataclass

from triton_trace.spool import locks
from triton_trace.spool.waiting import ANSWER_BYTES, Progress, waiters_path
from triton_trace_proto import folder


@dataclass
class Waiter:
    path: str
    goal: str
    owner_key: str  # empty if it waits for the recipes of all jobs
    failures_before: int
    drops_before: int
    converted: bool = False
    last_message_ns: int = 0  # it waits for no later message: a busy neighbour must not keep it waiting
    replayed: bool = False  # none of its recipes is left
    told: Progress | None = None

    def tell(self, progress: Progress) -> None:
        if progress != self.told:
            self.told = progress
            shortened = progress._replace(problem=_short(progress.problem), note=_short(progress.note))
            answer = json.dumps(shortened, ensure_ascii=False).encode()
            with contextlib.suppress(FileNotFoundError), open(self.path, "r+b") as file:
                file.write(answer.ljust(ANSWER_BYTES))


def _short(text: str | None) -> str | None:
    return text and text.encode(errors="replace")[: ANSWER_BYTES // 5].decode(errors="ignore")


class Waiters:
    def __init__(self, spool: folder.Spool) -> None:
        self._path = waiters_path(spool)
        self._known: dict[str, Waiter] = {}

    def names(self) -> list[str]:
        """Of those that wait, or died waiting."""
        try:
            return [name for name in os.listdir(self._path) if not name.startswith(".")]
        except FileNotFoundError:
            return []

    def refresh(self, failures: int = 0, drops: int = 0) -> list[Waiter]:
        """Those that wait now. The numbers are how many of each the sidecar has had so far."""
        known, self._known = self._known, {}
        for name in self.names():
            path = os.path.join(self._path, name)
            if locks.is_locked(path):
                rest, _, goal = name.rpartition(".")
                self._known[name] = known.get(name) or Waiter(path, goal, rest.partition(".")[2], failures, drops)
            else:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(path)
        return list(self._known.values())
