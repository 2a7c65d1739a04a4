"""Queues the recipes that wait for replay on this host, and replays the most urgent first."""

import contextlib
import dataclasses
import heapq
import os
import time
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Protocol

import msgspec
import zstandard

from triton_trace.base import clock
from triton_trace.replay.child.protocol import Unplayable
from triton_trace.replay.pressure import Pressure
from triton_trace.replay.replayer import Limits, Replayer
from triton_trace.replay.report import Finished
from triton_trace.replay.task import FAILURE, Task
from triton_trace_proto import folder
from triton_trace_proto.outbox import write_durably
from triton_trace_proto.recipe import Recipe, ReplayResult
from triton_trace_proto.v1.attachments_pb2 import Attachment, ClaimRecipeResponse

MAX_ATTEMPTS = 2
LEASE_SECONDS = 30
_CLAIM_BATCH = 200
_RETRY_SECONDS = 5.0
_HURRIED_RETRY_SECONDS = 0.5
_STOP_IDLE_PROCESS_SECONDS = 20.0
_MIN_FREE_BYTES = 1 << 30
_SUFFIX = ".1.task"


class ResultPublisher(Protocol):
    def publish(self, task: Task, result: ReplayResult, attachments: list[Attachment]) -> bool:
        """Store a replay's result durably. Return False if the disk cap has no room for it."""


class RecipeClaims(Protocol):
    def claim(self, queued_us: Mapping[str, int], lease_seconds: int) -> ClaimRecipeResponse | None:
        """Ask the collector for a lease on one of these recipes, each with the time at which it was queued.

        Return None if the collector cannot be reached.
        """


class _SavedTask(msgspec.Struct):
    task: Task
    recipe: Recipe
    source: bytes  # compressed, as is the next
    cubin: bytes

    def decompressed(self) -> tuple[bytes, bytes]:
        return zstandard.decompress(self.source), zstandard.decompress(self.cubin)


def _owners(task: Task) -> set[str]:
    return {origin.owner for origin in task.origins}


class ReplayQueue:
    def __init__(
        self,
        spool: folder.Spool,
        output: ResultPublisher,
        claims: RecipeClaims | None,
        limits: Limits | None = None,
        pressure: Pressure | None = None,
    ) -> None:
        self.hurry = False
        self.first: Collection[str] = ()  # recipes that a job waits for; no other is replayed meanwhile
        self.owners: dict[str, set[str]] = {}  # by waiting or unplayable recipe: the jobs that brought it
        self.unplayable: dict[str, str] = {}  # by recipe: why it is left for another machine
        self._spool, self._output, self._claims = spool, output, claims
        self._limits, self._pressure = limits or Limits(), pressure or Pressure()
        self.replayer = Replayer(Path(spool.path, "scratch"))
        self._urgency: dict[str, int] = {}  # in order of arrival; the tasks themselves stay on disk
        self._queued_us: dict[str, int] = {}
        self._leased_to_others: set[str] = set()  # when last asked
        self._running: _SavedTask | None = None
        self._deferred_at = self._claimed_at = float("-inf")
        self._worked_at = self._had_cpu_at = time.monotonic()
        self.reload()

    def reload(self) -> None:
        """Queue the tasks that another process has left in the spool, or moved there."""
        new = []
        for path in Path(self._spool.recipes).glob("*" + _SUFFIX):
            if (recipe_id := path.name.removesuffix(_SUFFIX)) not in self._urgency:
                with contextlib.suppress(FileNotFoundError):
                    new.append((path.stat().st_mtime_ns, recipe_id))
        for saved_ns, recipe_id in sorted(new):
            if saved := self._load_task(recipe_id):
                self._index_task(saved.task, saved_ns)

    def add(self, task: Task, recipe: Recipe, source: bytes, cubin: bytes = b"") -> None:
        """Save a recipe to disk and queue it, unless it is queued or done already.

        The job's `cubin` is disassembled if ptxas does not make the same instructions twice.
        """
        if task.recipe_id in self._urgency:
            self.promote(task.recipe_id, task.urgency)
            self._add_origin(task)
        elif self._claims is not None or not self._is_done(task.recipe_id, _owners(task)):
            self._save_task(_SavedTask(task, recipe, zstandard.compress(source), zstandard.compress(cubin)))
            self._index_task(task, clock.now_ns())

    def promote(self, recipe_id: str, urgency: int) -> None:
        """Raise the urgency of a waiting recipe. A lower number is more urgent."""
        if urgency < self._urgency.get(recipe_id, urgency):
            self._urgency[recipe_id] = urgency
            if saved := self._load_task(recipe_id):
                saved.task.urgency = urgency
                self._save_task(saved)

    def pending(self) -> int:
        """Count the recipes that wait for replay or are being replayed."""
        return len(self._urgency)

    def waiting(self) -> Collection[str]:
        """Return the ids of the recipes that wait for replay or are being replayed."""
        return self._urgency.keys()

    def step(self) -> bool:
        """Start, poll or finish a replay, without blocking. Return True if one started or ended."""
        self.replayer.hurry = self.hurry
        now = time.monotonic()
        if self._running is not None and self.first and self._running.task.recipe_id not in self.first:
            self.close()
        if self._running is not None:
            self._worked_at = now
            return self._poll_running(self._running)
        if now - self._worked_at > _STOP_IDLE_PROCESS_SECONDS:
            self.replayer.stop_process()
        if not self._may_start():
            return False
        if self._start_next():
            return True
        self._deferred_at = now
        return False

    def wait(self, seconds: float) -> bool:
        """Sleep for `seconds`, or until the running replay ends. Return True if `step` has work to do."""
        if self._running is not None:
            return self.replayer.wait(seconds)
        time.sleep(seconds)
        return self._may_start()

    def close(self) -> None:
        """Stop the replay process. A replay in progress stays on disk for the next queue."""
        running, self._running = self._running, None
        self.replayer.close()
        if running is not None:
            self._release_lease(running.task.recipe_id)

    def _index_task(self, task: Task, queued_ns: int) -> None:
        self._queued_us[task.recipe_id] = queued_ns // 1000
        self._urgency[task.recipe_id] = task.urgency
        self.owners[task.recipe_id] = _owners(task)
        self.unplayable.pop(task.recipe_id, None)

    def _add_origin(self, task: Task) -> None:
        """Record that another job waits for this recipe too. Its installation may outlast the first job's."""
        is_running = self._running is not None and self._running.task.recipe_id == task.recipe_id
        saved = self._running if is_running else self._load_task(task.recipe_id)
        if saved and task.origin and task.origin not in saved.task.origins:
            saved.task.later_origins.append(task.origin)
            self._save_task(saved)
            self.owners[task.recipe_id].add(task.origin.owner)

    def _may_start(self) -> bool:
        pause = _HURRIED_RETRY_SECONDS if self.hurry else _RETRY_SECONDS
        return bool(self._urgency) and time.monotonic() - self._deferred_at >= pause

    def _claim(self, claims: RecipeClaims, recipe_ids: list[str], seconds: int) -> ClaimRecipeResponse | None:
        return claims.claim({recipe_id: self._queued_us[recipe_id] for recipe_id in recipe_ids}, seconds)

    def _release_lease(self, recipe_id: str) -> None:
        if self._claims is not None:
            self._claim(self._claims, [recipe_id], 1)

    def _start_next(self) -> bool:
        """Start the most urgent recipe that can be claimed. Return False if the queue should pause instead."""
        limits, free = self._limits, self._pressure.free_bytes()
        wanted = [recipe_id for recipe_id in self.first if recipe_id in self._urgency] or self._urgency
        waiting = [recipe_id for recipe_id in wanted if recipe_id not in self._leased_to_others]
        if not waiting:
            self._leased_to_others.clear()
            return False
        candidates = heapq.nsmallest(_CLAIM_BATCH, waiting, key=self._urgency.__getitem__)
        if not self.hurry:
            if free is not None and free < _MIN_FREE_BYTES:
                self.replayer.stop_process()
                return False
            # Someone is probably looking at a failure, and its job has stopped anyway.
            if self._pressure.throttled() and self._urgency[candidates[0]] != FAILURE:
                return False
        if free is not None:
            memory_bytes = min(limits.memory_bytes, max(free, _MIN_FREE_BYTES) // 2)
            limits = dataclasses.replace(limits, memory_bytes=memory_bytes)
        granted = candidates[0]
        if self._claims is not None:
            if (response := self._claim(self._claims, candidates, LEASE_SECONDS)) is None:
                return False
            self._claimed_at, granted = time.monotonic(), response.granted
            for recipe_id in set(response.done).intersection(candidates):
                self._remove_task(recipe_id)
            if granted not in self._urgency:
                self._leased_to_others.update(recipe_id for recipe_id in candidates if recipe_id in self._urgency)
                return True
        elif self._is_done(granted, self.owners[granted]):
            self._remove_task(granted)
            return True
        if (saved := self._load_task(granted)) is None:
            self._remove_task(granted)
        else:
            self.replayer.start(saved.task, saved.recipe, *saved.decompressed(), limits)
            self._running, self._had_cpu_at = saved, time.monotonic()
            self._poll_running(saved)
        return True

    def _poll_running(self, saved: _SavedTask) -> bool:
        if self._claims is not None:
            self._renew_lease(self._claims, saved.task.recipe_id)
        try:
            if (ended := self.replayer.poll()) is None:
                return False
            self._running = None
            self._publish_or_retry(saved, ended)
        except OSError:  # A full disk, say. The task is still there.
            self.close()
            self._deferred_at = time.monotonic()
            raise
        return True

    def _renew_lease(self, claims: RecipeClaims, recipe_id: str) -> None:
        now = time.monotonic()
        if not self.replayer.is_starved():
            self._had_cpu_at = now
        if now - self._claimed_at > LEASE_SECONDS / 3 and now - self._had_cpu_at < self._limits.starved_seconds:
            self._claimed_at = now
            self._claim(claims, [recipe_id], LEASE_SECONDS)

    def _publish_or_retry(self, saved: _SavedTask, ended: Finished | Unplayable) -> None:
        task = saved.task
        if isinstance(ended, Unplayable):
            # It stays pending in the store, for `triton-trace replay` on a machine that has what it needs.
            self.unplayable[task.recipe_id] = ended.reason
            self._release_lease(task.recipe_id)
        elif ended.result.may_retry and task.attempts + 1 < MAX_ATTEMPTS:
            task.attempts += 1
            self._save_task(saved)
            self._urgency[task.recipe_id] = self._urgency.pop(task.recipe_id)
            return
        elif self._output.publish(task, ended.result, ended.attachments) and self._claims is None:
            # A temporary failure, such as a lack of memory, is final only for the jobs that it was tried for.
            tried_for = msgspec.json.encode(sorted(_owners(task))) if ended.result.may_retry else b""
            write_durably(self._done_marker(task.recipe_id), tried_for)
        elif ended.result.may_retry:
            self._release_lease(task.recipe_id)  # or the next job would wait for its end
        self._remove_task(task.recipe_id)

    def _task_path(self, recipe_id: str) -> Path:
        return Path(self._spool.recipes, recipe_id + _SUFFIX)

    def _done_marker(self, recipe_id: str) -> Path:
        return Path(self._spool.replayed, recipe_id)

    def _is_done(self, recipe_id: str, owners: set[str]) -> bool:
        try:
            tried_for = self._done_marker(recipe_id).read_bytes()
            return not tried_for or owners <= msgspec.json.decode(tried_for, type=set[str])
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return False

    def _save_task(self, saved: _SavedTask) -> None:
        write_durably(self._task_path(saved.task.recipe_id), msgspec.msgpack.encode(saved))

    def _load_task(self, recipe_id: str) -> _SavedTask | None:
        path = self._task_path(recipe_id)
        try:
            saved = msgspec.msgpack.decode(path.read_bytes(), type=_SavedTask)
            saved.decompressed()
            ours = self._spool.host == folder.this_host() and path.stat().st_uid == os.getuid()
        except FileNotFoundError:
            return None
        except (ValueError, msgspec.DecodeError, zstandard.ZstdError):
            # The store has the recipe too, so `triton-trace replay` can still finish it.
            path.unlink(missing_ok=True)
            return None
        if not ours:
            saved.task.origin, saved.task.later_origins = None, []
        return saved if saved.task.recipe_id == recipe_id else None

    def _remove_task(self, recipe_id: str) -> None:
        self._task_path(recipe_id).unlink(missing_ok=True)
        self._urgency.pop(recipe_id, None)
        self._queued_us.pop(recipe_id, None)
        if recipe_id not in self.unplayable:
            self.owners.pop(recipe_id, None)
