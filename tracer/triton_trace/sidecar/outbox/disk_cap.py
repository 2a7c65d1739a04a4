"""Keeps the outboxes of a folder within their share of TRITON_TRACE_MAX_DISK, counted in blocks as `du` does."""

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from triton_trace.base.settings import Settings
from triton_trace.sidecar.outbox import encoding
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.spool import locks
from triton_trace_proto import folder
from triton_trace_proto.outbox import Message, Outbox, write_durably

OUTBOX_SHARE = 0.5  # journals have most of the rest
OVER_CAP = "TRITON_TRACE_MAX_DISK is reached"
# What matters least goes first. A waiting recipe is also an attachment, so `triton-trace replay` can still do it.
_KINDS = ("passes", "recipes", "attachments", "spans")
_MEASURE_SECONDS = 5
_BLOCK_BYTES = 4096  # for a file that is not written yet


class DiskCap:
    def __init__(self, trace_folder: str, max_disk: int, own: Sequence[Outbox], drops: DropCounter) -> None:
        """Use the cap that a job recorded in the folder, or else `max_disk`."""
        self._record = Path(folder.max_disk_record(trace_folder))
        self._recorded = _read_number(self._record)
        self._max_disk = self._recorded or max_disk
        self._folder = trace_folder
        self._own = {str(outbox.path) for outbox in own}
        self._drops = drops
        self._used = 0
        self._measure_at = 0.0

    def limit(self, max_disk: int) -> None:
        """Set the cap to a job's MAX_DISK. The default never lowers it, or it would drop an earlier job's data."""
        default = Settings(self._folder).max_disk
        self._max_disk = max(max_disk, self._recorded or 0) if max_disk == default else max_disk
        if self._max_disk != (self._recorded or default):
            with contextlib.suppress(OSError):
                write_durably(self._record, b"%d\n" % self._max_disk)
                self._recorded = self._max_disk

    def make_room(self, sizes: Sequence[int], kind: str) -> bool:
        """Evict old data no more important than `kind` until files of these sizes fit, and return whether they do."""
        size = sum(each + -each % _BLOCK_BYTES for each in sizes)
        budget = self._max_disk * OUTBOX_SHARE
        if self._used + size > budget or time.monotonic() > self._measure_at:
            began = time.monotonic()
            self._used = self._measure_usage()
            # An outbox that nobody reads has many files: measuring it may take 1% of the time.
            self._measure_at = began + max(_MEASURE_SECONDS, (time.monotonic() - began) * 100)
        if size <= budget < self._used + size:
            self._evict(_KINDS[: _KINDS.index(kind) + 1], budget * 0.9 - size)  # slack, so that not every write evicts
        return self._used + size <= budget

    def add(self, message: Message) -> None:
        """Counts a message that has just been written."""
        self._used += _disk_size(message)

    def _evict(self, kinds: Sequence[str], target: float) -> None:
        """Delete messages until the usage is at `target`, also in spools with no sidecar, which would never shrink."""
        counters = {
            spool: self._drops if spool.outbox in self._own else DropCounter(spool)
            for spool in folder.spools(self._folder)
            if spool.outbox in self._own or not locks.is_locked(spool.lock_file)
        }
        # A replay goes whole, so that its compiles are `pending` again, and never `verified` without their pass IR.
        groups: dict[tuple[str, folder.Spool, object], list[Message]] = {}
        for spool in counters:
            for message in _evictable_files(spool):
                if (kind := "passes" if message.recipe_id else message.kind) in kinds:
                    groups.setdefault((kind, spool, message.recipe_id or message.path), []).append(message)
        chosen: dict[folder.Spool, dict[Message, int]] = {}
        excess = self._used - target
        for key in sorted(groups, key=lambda key: (kinds.index(key[0]), groups[key][0].written_ns)):
            if excess <= 0:
                break
            sizes = {message: _disk_size(message) for message in groups[key]}
            chosen.setdefault(key[1], {}).update(sizes)
            excess -= sum(sizes.values())
        for spool, sizes in chosen.items():
            for recipe_id in {message.recipe_id for message in sizes if message.recipe_id}:
                for each in counters:  # so that the next job that compiles it has it replayed
                    Path(each.replayed, recipe_id).unlink(missing_ok=True)
            drops = counters[spool]
            self._used -= sum(sizes[message] for message in drops.evict(list(sizes), OVER_CAP))
            if drops is not self._drops and drops.unreported:  # another spool's counts go to its own destination
                with drops.reporting() as counts:
                    self.add(Outbox(spool.outbox).put_spans(encoding.encode(counts)))

    def _measure_usage(self) -> int:
        paths = [path for spool in folder.spools(self._folder) for path in (spool.outbox, spool.recipes)]
        return sum(folder.disk_usage(status) for path in paths for _, status in _stat_files(path))


def _disk_size(message: Message) -> int:
    try:
        return folder.disk_usage(message.path.stat())
    except FileNotFoundError:
        return 0


def _read_number(path: Path) -> int | None:
    try:
        return max(int(path.read_text()), 0)
    except (OSError, ValueError):
        return None


def _evictable_files(spool: folder.Spool) -> list[Message]:
    recipes = [Message(path, "recipes", status.st_mtime_ns, 0) for path, status in _stat_files(spool.recipes)]
    return [*Outbox(spool.outbox).messages(), *(each for each in recipes if not each.path.name.startswith("."))]


def _stat_files(path: str) -> Iterator[tuple[Path, os.stat_result]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(path) as entries:
        for entry in entries:
            with contextlib.suppress(FileNotFoundError):
                yield Path(entry.path), entry.stat()
