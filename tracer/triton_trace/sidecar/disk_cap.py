"""Keeps the outboxes of a folder within their share of TRITON_TRACE_MAX_DISK."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from triton_trace import locks
from triton_trace.settings import Settings
from triton_trace.sidecar import encoding
from triton_trace.sidecar.drops import Drops
from triton_trace.sidecar.starter import lock_path
from triton_trace_proto import folder
from triton_trace_proto.outbox import Message, NewerOutboxError, Outbox, write_durably

OUTBOX_SHARE = 0.5  # journals have most of the rest
OVER_CAP = "TRITON_TRACE_MAX_DISK is reached"
# What matters least goes first. A waiting recipe is also an attachment, so `triton-trace replay` can still do it.
_KINDS = ("passes", "recipes", "attachments", "spans")
_MEASURE_SECONDS = 5


class DiskCap:
    def __init__(self, trace_folder: str, max_disk: int, own: Sequence[Outbox], drops: Drops) -> None:
        """`max_disk` holds unless a job has left its own: a command that finishes its work may not know that."""
        self._record = Path(folder.max_disk_record(trace_folder))
        self._recorded = _number_in(self._record)
        self._max_disk = self._recorded or max_disk
        self._folder = trace_folder
        self._own = {str(outbox.path) for outbox in own}
        self._drops = drops
        self._used = 0
        self._measure_at = 0.0
        self.evictions = 0

    def limit(self, max_disk: int) -> None:
        self._max_disk = max_disk
        if max_disk != (self._recorded or Settings(self._folder).max_disk):
            with contextlib.suppress(OSError):
                write_durably(self._record, b"%d\n" % max_disk)
                self._recorded = max_disk

    def make_room(self, size: int, kind: str) -> bool:
        """Drops the oldest of what matters no more than a message of `kind`, until that fits."""
        budget = self._max_disk * OUTBOX_SHARE
        if self._used + size > budget or time.monotonic() > self._measure_at:
            began = time.monotonic()
            self._used = self._measure()
            # An outbox that nobody reads has many files: measuring it may take 1% of the time.
            self._measure_at = began + max(_MEASURE_SECONDS, (time.monotonic() - began) * 100)
        if size <= budget < self._used + size:
            self._evict(_KINDS[: _KINDS.index(kind) + 1], budget * 0.9 - size)  # slack, so that not every write evicts
        if self._used + size > budget:
            return False
        self._used += size
        return True

    def _evict(self, kinds: Sequence[str], target: float) -> None:
        """Also from spools with no sidecar, or a backlog for a dead endpoint would starve every later job."""
        counters = {
            spool: self._drops if spool.outbox in self._own else Drops(spool)
            for spool in folder.spools(self._folder)
            if spool.outbox in self._own or not locks.is_locked(lock_path(spool))
        }
        waiting = [(message, drops) for spool, drops in counters.items() for message in _waiting(spool)]
        waiting = [(message, drops) for message, drops in waiting if message.kind in kinds]
        for message, drops in sorted(waiting, key=lambda pair: (kinds.index(pair[0].kind), pair[0].written_ns)):
            if self._used <= target:
                break
            with contextlib.suppress(FileNotFoundError, NewerOutboxError):  # gone meanwhile, or not ours to judge
                size = message.path.stat().st_size
                if message.kind == "recipes":
                    message.path.unlink()
                    drops.count("waiting replays", OVER_CAP)
                elif not drops.evict(message, OVER_CAP):
                    continue
                self._used, self.evictions = self._used - size, self.evictions + 1
        for spool, drops in counters.items():  # another spool's counts go to its own destination
            if drops is not self._drops and (counts := drops.take_spans()):
                groups = [(resource, [encoding.to_sdk(span)]) for resource, span in counts]
                self._used += Outbox(spool.outbox).put_spans(encoding.encode(groups)).path.stat().st_size

    def _measure(self) -> int:
        spools = folder.spools(self._folder)
        return sum(
            status.st_size for each in spools for path in (each.outbox, each.recipes) for _, status in _files(path)
        )


def _number_in(path: Path) -> int | None:
    try:
        return max(int(path.read_text()), 0)
    except (OSError, ValueError):
        return None


def _waiting(spool: folder.Spool) -> list[Message]:
    recipes = [Message(path, "recipes", status.st_mtime_ns, 0) for path, status in _files(spool.recipes)]
    return [*Outbox(spool.outbox).messages(), *(each for each in recipes if not each.path.name.startswith("."))]


def _files(path: str) -> Iterator[tuple[Path, os.stat_result]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(path) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield Path(entry.path), entry.stat()
