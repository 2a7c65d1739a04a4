"""Queues the recipes and trials that wait for replay on this host, and replays the most urgent first."""

import dataclasses
import heapq
import time
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Protocol

import msgspec
import zstandard

from triton_trace.base import clock
from triton_trace.replay import proposals
from triton_trace.replay.child.protocol import Unplayable
from triton_trace.replay.pool import Pool, Slot
from triton_trace.replay.pressure import Pressure
from triton_trace.replay.replayer import Limits, Replayer
from triton_trace.replay.report import Finished
from triton_trace.replay.task import FAILURE, Task
from triton_trace.replay.task_files import SavedTask, TaskFiles
from triton_trace.replay.trial_plan import TrialPlan
from triton_trace_proto import folder
from triton_trace_proto.recipe import Recipe, ReplayResult
from triton_trace_proto.trials.records import Trial, TrialResult, decode_trials
from triton_trace_proto.v1.attachments_pb2 import Attachment, ClaimRecipeResponse

MAX_ATTEMPTS = 2
LEASE_SECONDS = 30
_CLAIM_BATCH = 200
_RETRY_SECONDS = 5.0
_HURRIED_RETRY_SECONDS = 0.5
_MIN_FREE_BYTES = 1 << 30


class ResultPublisher(Protocol):
    def publish(self, task: Task, result: ReplayResult, attachments: list[Attachment]) -> bool:
        """Store a replay's result durably. Return False if the disk cap has no room for it."""

    def publish_trial(self, saved: SavedTask, result: TrialResult) -> None:
        """Store a trial's result durably. The fact that it waits may be stored a moment later."""


class RecipeClaims(Protocol):
    def claim(self, queued_us: Mapping[str, int], lease_seconds: int) -> ClaimRecipeResponse | None:
        """Ask the collector for a lease on one of these recipes, each with the time at which it was queued.

        Return None if the collector cannot be reached.
        """


@dataclasses.dataclass
class _Entry:
    """What the queue keeps in memory of a task. The task itself stays on disk."""

    urgency: int
    queued_us: int
    trial_of_job: str | None  # for a trial: the job whose budget pays for it


class ReplayQueue:
    def __init__(
        self,
        spool: folder.Spool,
        output: ResultPublisher,
        claims: RecipeClaims | None,
        limits: Limits | None = None,
        pressure: Pressure | None = None,
        max_processes: int | None = None,
    ) -> None:
        self.hurry = False
        self.first: Collection[str] = ()  # tasks that a job waits for; no other is started meanwhile
        self.owners: dict[str, set[str]] = {}  # by waiting task or unplayable recipe: the jobs that brought it
        self.unplayable: dict[str, str] = {}  # by recipe: why it is left for another machine
        self._files, self._output, self._claims = TaskFiles(spool), output, claims
        self._limits, self._pressure = limits or Limits(), pressure or Pressure()
        self.pool = Pool(Path(spool.path, "scratch"), self._pressure, max_processes)
        self._plan = TrialPlan()
        self._entries: dict[str, _Entry] = {}  # in order of arrival
        self._leased_to_others: set[str] = set()  # when last asked
        self._deferred_at = float("-inf")
        self.reload()

    @property
    def replayer(self) -> Replayer:
        return self.pool.first.replayer

    def reload(self) -> None:
        """Queue the tasks that another process has left in the spool, or moved there."""
        for saved_ns, task_id in self._files.listed(self._entries):
            if saved := self._files.load(task_id):
                self._index(saved.task, saved_ns)

    def add(self, task: Task, recipe: Recipe, source: bytes, cubin: bytes = b"") -> None:
        """Save a recipe or one of its trials to disk and queue it, unless it is queued or done already.

        The job's `cubin` is disassembled if ptxas does not make the same instructions twice.
        """
        saved = SavedTask(task, recipe, zstandard.compress(source), zstandard.compress(cubin))
        if task.trial is not None:
            self._enqueue(saved)
            return
        self._plan.remember(saved, is_new_use=True)
        is_waiting = self._enqueue(saved)
        self.propose(task.recipe_id, () if is_waiting else decode_trials(self._files.proposed(task.recipe_id)))

    def promote(self, recipe_id: str, urgency: int) -> None:
        """Raise the urgency of a recipe, which may make its trials due. A lower number is more urgent."""
        self._raise_urgency(recipe_id, urgency)
        self._plan.promote(recipe_id, urgency)
        self.propose(recipe_id, ())

    def propose(self, recipe_id: str, trials: Iterable[Trial]) -> None:
        """Queue trials of a recently added recipe, as soon as a job is known to use its kernel."""
        for saved in self._plan.take_due(recipe_id, trials):
            self._enqueue_trial(saved)

    def propose_to_fit(self, recipe_id: str, shared_limit: int) -> None:
        """Queue trials to find the num_stages at which a recently added recipe fits in shared memory."""
        if saved := self._plan.recall(recipe_id):
            self.propose(recipe_id, proposals.fewer_stages(saved.recipe, saved.decompressed()[0], shared_limit))

    def pending(self) -> int:
        """Count the recipes and trials that wait for replay or are being replayed."""
        return len(self._entries)

    def waiting(self) -> Collection[str]:
        """Return the ids of the recipes and trials that wait for replay or are being replayed."""
        return self._entries.keys()

    def step(self) -> bool:
        """Start, poll or finish replays, without blocking. Return True if one started or ended."""
        self.replayer.hurry = self.hurry
        for slot in self.pool.adapt():
            self._abandon(slot)
        if (saved := self.pool.first.saved) and saved.task.id not in self.first and self._not_running(self.first):
            self._abandon(self.pool.first)
        has_advanced = sum(map(self._poll, self.pool.busy())) > 0
        while self._may_start() and (free := self.pool.free_slot()):
            if not self._start_next(free):
                self._deferred_at = time.monotonic()
                break
            has_advanced = True
            if free.saved is None:  # It only found that nothing was to do, which took a request or a write.
                break
        return has_advanced

    def wait(self, seconds: float) -> bool:
        """Sleep for `seconds`, or until a running replay ends. Return True if `step` has work to do."""
        if self.pool.busy():
            return self.pool.wait(seconds)
        time.sleep(seconds)
        return self._may_start()

    def close(self) -> None:
        """Stop the replay processes. The replays in progress stay on disk for the next queue."""
        for slot in self.pool.busy():
            self._abandon(slot)
        self.pool.close()

    def _enqueue(self, saved: SavedTask) -> bool:
        """Queue a task, or add its job to the same one that is queued. Return False if it is done already."""
        task = saved.task
        if task.id in self._entries:
            self._raise_urgency(task.id, task.urgency)
            self._add_origin(task)
        elif self._is_done(task):
            return False
        else:
            self._files.save(saved)
            self._index(task, clock.now_ns())
            self._deferred_at = float("-inf")  # The pause may have been for trials that wait for their budget.
        return True

    def _enqueue_trial(self, saved: SavedTask) -> None:
        """Queue a trial and tell the store, so that `triton-trace replay` can finish it if this process is killed."""
        assert saved.task.trial is not None
        if saved.task.id not in self._entries and not self._is_done(saved.task):
            self._output.publish_trial(saved, TrialResult(trial=saved.task.trial, outcome="waiting"))
        self._enqueue(saved)

    def _is_done(self, task: Task) -> bool:
        """Whether the folder has the task's result. With a collector, only the answer to a claim says that."""
        return self._claims is None and self._files.is_done(task)

    def _index(self, task: Task, queued_ns: int) -> None:
        self._entries[task.id] = _Entry(task.urgency, queued_ns // 1000, task.job if task.trial else None)
        self.owners[task.id] = task.owners
        self.unplayable.pop(task.id, None)

    def _current(self, task_id: str) -> SavedTask | None:
        running = (slot.saved for slot in self.pool.slots if slot.saved and slot.saved.task.id == task_id)
        return next(running, None) or self._files.load(task_id)

    def _raise_urgency(self, task_id: str, urgency: int) -> None:
        if (entry := self._entries.get(task_id)) and urgency < entry.urgency:
            entry.urgency = urgency
            if saved := self._current(task_id):
                saved.task.urgency = urgency
                self._files.save(saved)

    def _add_origin(self, task: Task) -> None:
        """Record that another job waits for this task too. Its installation may outlast the first job's."""
        saved = self._current(task.id)
        if saved and task.origin and task.origin not in saved.task.origins:
            saved.task.later_origins = [*saved.task.later_origins, task.origin]
            self._files.save(saved)
            self.owners[task.id].add(task.origin.owner)

    def _not_running(self, task_ids: Iterable[str]) -> list[str]:
        running = {slot.saved.task.id for slot in self.pool.slots if slot.saved}
        return [each for each in task_ids if each in self._entries and each not in running]

    def _may_start(self) -> bool:
        pause = _HURRIED_RETRY_SECONDS if self.hurry else _RETRY_SECONDS
        return len(self._entries) > len(self.pool.busy()) and time.monotonic() - self._deferred_at >= pause

    def _claim(self, claims: RecipeClaims, task_ids: list[str], seconds: int) -> ClaimRecipeResponse | None:
        return claims.claim({task_id: self._entries[task_id].queued_us for task_id in task_ids}, seconds)

    def _release_lease(self, task_id: str) -> None:
        if self._claims is not None:
            self._claim(self._claims, [task_id], 1)

    def _abandon(self, slot: Slot) -> None:
        saved, slot.saved = slot.saved, None
        slot.replayer.close()
        if saved is not None:
            if saved.task.trial is not None:
                self._plan.budget(saved.task.job).trials_started -= 1
            self._release_lease(saved.task.id)

    def _is_within_budget(self, task_id: str) -> bool:
        job = self._entries[task_id].trial_of_job
        return job is None or self._plan.budget(job).allows_trial()

    def _start_next(self, slot: Slot) -> bool:
        """Start the most urgent task that can be claimed. Return False if the queue should pause instead."""
        limits, free = self._limits, self._pressure.free_bytes()
        wanted = self._not_running([each for each in self.first if each in self._entries] or self._entries)
        waiting = [each for each in wanted if each not in self._leased_to_others]
        affordable = list(filter(self._is_within_budget, waiting))
        if not affordable:
            self._leased_to_others.clear()
            # The budget grows with each replay, so trials wait as long as more replays can come.
            earning = {each.saved.task.job for each in self.pool.slots if each.saved}
            may_skip = self.hurry or not self.pool.beside_job
            skipped = [each for each in waiting if may_skip and self._entries[each].trial_of_job not in earning]
            for task_id in skipped:
                self._skip_trial(task_id)
            return bool(skipped)
        candidates = heapq.nsmallest(_CLAIM_BATCH, affordable, key=lambda each: self._entries[each].urgency)
        if not self.hurry:
            if free is not None and free < _MIN_FREE_BYTES:
                slot.replayer.stop_process()
                return False
            # Someone is probably looking at a failure, and its job has stopped anyway.
            if self._pressure.throttled() and self._entries[candidates[0]].urgency != FAILURE:
                return False
        if free is not None:
            memory_bytes = min(limits.memory_bytes, max(free, _MIN_FREE_BYTES) // 2)
            limits = dataclasses.replace(limits, memory_bytes=memory_bytes)
        granted = candidates[0]
        if self._claims is not None:
            if (response := self._claim(self._claims, candidates, LEASE_SECONDS)) is None:
                return False
            slot.claimed_at, granted = time.monotonic(), response.granted
            for task_id in set(response.done).intersection(candidates):
                self._finish(task_id, response.proposed_trials.get(task_id, ""))
            if granted not in self._entries:
                self._leased_to_others.update(each for each in candidates if each in self._entries)
                return True
        if (saved := self._files.load(granted)) is None:
            self._finish(granted)
        elif self._is_done(saved.task):
            self._finish(granted, self._files.proposed(granted))
        else:
            slot.replayer.start(saved.task, saved.recipe, *saved.decompressed(), limits)
            slot.saved, slot.had_cpu_at = saved, time.monotonic()
            self._plan.budget(saved.task.job).trials_started += saved.task.trial is not None
            self._poll(slot)
        return True

    def _skip_trial(self, task_id: str) -> None:
        if (saved := self._files.load(task_id)) and saved.task.trial:
            self._output.publish_trial(saved, TrialResult(trial=saved.task.trial, outcome="skipped"))
        self._finish(task_id)

    def _poll(self, slot: Slot) -> bool:
        saved, now = slot.saved, time.monotonic()
        assert saved is not None
        is_lease_due = now - slot.claimed_at > LEASE_SECONDS / 3
        if self._claims is not None and is_lease_due and now - slot.had_cpu_at < self._limits.starved_seconds:
            slot.claimed_at = now
            self._claim(self._claims, [saved.task.id], LEASE_SECONDS)
        try:
            if (ended := slot.replayer.poll()) is None:
                return False
            slot.saved, self._deferred_at = None, float("-inf")
            if saved.task.trial is None:
                assert not isinstance(ended, TrialResult)
                self._end_replay(saved, ended)
            else:
                assert not isinstance(ended, Finished)
                self._end_trial(saved, ended)
        except OSError:  # A full disk, say. The task is still there.
            self._abandon(slot)
            self._deferred_at = time.monotonic()
            raise
        return True

    def _end_replay(self, saved: SavedTask, ended: Finished | Unplayable) -> None:
        task = saved.task
        if isinstance(ended, Unplayable):
            # It stays pending in the store, for `triton-trace replay` on a machine that has what it needs.
            self.unplayable[task.id] = ended.reason
            self._release_lease(task.id)
            self._finish(task.id)
            return
        result = ended.result
        if result.may_retry and task.attempts + 1 < MAX_ATTEMPTS:
            task.attempts += 1
            self._files.save(saved)
            self._entries[task.id] = self._entries.pop(task.id)  # behind the others of its urgency
            return
        self._plan.budget(task.job).replay_seconds += result.cpu_ms / 1000
        if self._output.publish(task, result, ended.attachments) and self._claims is None:
            # A temporary failure, such as a lack of memory, is final only for the jobs that it was tried for.
            self._files.mark_replayed(task, is_final=not result.may_retry, proposed=result.proposed_trials)
        elif result.may_retry:
            self._release_lease(task.id)  # or the next job would wait for its end
        self._finish(task.id, result.proposed_trials)

    def _end_trial(self, saved: SavedTask, ended: TrialResult | Unplayable) -> None:
        task, budget = saved.task, self._plan.budget(saved.task.job)
        if isinstance(ended, Unplayable):
            budget.trials_started -= 1
            self._release_lease(task.id)
        else:
            budget.trials_ended += 1
            budget.trial_seconds += ended.cpu_ms / 1000
            for trial in proposals.follow_up(saved.recipe, saved.decompressed()[0], ended):
                self._enqueue_trial(msgspec.structs.replace(saved, task=msgspec.structs.replace(task, trial=trial)))
            self._output.publish_trial(saved, ended)
            if ended.outcome == "gave_up":
                self._release_lease(task.id)
            elif self._claims is None:
                self._files.mark_tried(task)
        self._finish(task.id)

    def _finish(self, task_id: str, proposed_trials: str = "") -> None:
        """Remove a task from the queue, and queue the trials that its result proposes."""
        if proposed_trials:
            if saved := self._files.load(task_id):  # It may be from before this process, or long before.
                self._plan.remember(saved, is_new_use=False)
            self.propose(task_id, decode_trials(proposed_trials))
        self._files.remove(task_id)
        self._entries.pop(task_id, None)
        if task_id not in self.unplayable:
            self.owners.pop(task_id, None)
