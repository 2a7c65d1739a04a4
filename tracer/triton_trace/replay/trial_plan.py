"""Holds proposed trials until a job turns out to use their kernel, and keeps each job's trials within a budget."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec
import zstandard

from triton_trace.replay.task import AUTOTUNE_LOSER, TRIAL
from triton_trace.replay.task_files import SavedTask
from triton_trace_proto import skipped_passes
from triton_trace_proto.trials.records import Trial

FREE_TRIALS = 12  # so that a small job, whose few kernels all have symptoms, gets its trials
CPU_SHARE = 0.25
_MAX_REMEMBERED_BYTES = 32 << 20
_RECIPE_BYTES = 8 << 10  # what a remembered recipe takes beside its source
_MAX_JOBS = 1000
_NO_CUBIN = zstandard.compress(b"")


@dataclass
class Budget:
    """Counts the CPU time of one job's replays and trials."""

    replay_seconds: float = 0
    trial_seconds: float = 0
    trials_started: int = 0
    trials_ended: int = 0
    variants: dict[str, list[str]] = field(default_factory=dict)  # by kernel: the recipes that have trials

    def allows_trial(self) -> bool:
        """Whether one more trial fits, if it and those that are running cost what the others did on average."""
        if self.trials_started < FREE_TRIALS:
            return True
        expected = self.trial_seconds / max(self.trials_ended, 1) * (self.trials_started + 1)
        return self.trials_ended > 0 and expected <= CPU_SHARE * self.replay_seconds


@dataclass
class _Remembered:
    saved: SavedTask
    trials: dict[Trial, bool] = field(default_factory=dict)  # and whether each was handed to the queue


class TrialPlan:
    """Remembers recent recipes, since a kernel's first launch can come long after its replay."""

    def __init__(self) -> None:
        self._recipes: OrderedDict[str, _Remembered] = OrderedDict()
        self._bytes = 0
        self._budgets: OrderedDict[str, Budget] = OrderedDict()

    def budget(self, job: str) -> Budget:
        budget = self._budgets.setdefault(job, Budget())
        self._budgets.move_to_end(job)
        if len(self._budgets) > _MAX_JOBS:
            self._budgets.popitem(last=False)
        return budget

    def remember(self, saved: SavedTask, *, is_new_use: bool) -> None:
        """Remember a recipe. When another job brings it again, its trials are offered to the queue again."""
        task, known = saved.task, self._recipes.get(saved.task.recipe_id)
        if known is None:
            known = self._recipes[task.recipe_id] = _Remembered(msgspec.structs.replace(saved, cubin=_NO_CUBIN))
            self._bytes += len(saved.source) + _RECIPE_BYTES
        elif is_new_use and known.saved.task.job != task.job:
            known.saved.task, known.trials = task, dict.fromkeys(known.trials, False)
        elif is_new_use:
            self.promote(task.recipe_id, task.urgency)
        self._recipes.move_to_end(task.recipe_id)
        while self._bytes > _MAX_REMEMBERED_BYTES and len(self._recipes) > 1:
            self._bytes -= len(self._recipes.popitem(last=False)[1].saved.source) + _RECIPE_BYTES

    def recall(self, recipe_id: str) -> SavedTask | None:
        known = self._recipes.get(recipe_id)
        return known.saved if known else None

    def promote(self, recipe_id: str, urgency: int) -> None:
        if (known := self._recipes.get(recipe_id)) and urgency < known.saved.task.urgency:
            known.saved.task = msgspec.structs.replace(known.saved.task, urgency=urgency)

    def take_due(self, recipe_id: str, proposed: Iterable[Trial] = ()) -> list[SavedTask]:
        """Add these trials to a recipe's. Return a task for each that is new, unless the recipe lost an autotuning."""
        known = self._recipes.get(recipe_id)
        if known is None or skipped_passes.VARIABLE in known.saved.recipe.env:
            return []
        known.trials = dict.fromkeys(proposed, False) | known.trials
        task, due = known.saved.task, [trial for trial, is_taken in known.trials.items() if not is_taken]
        if not due or task.urgency >= AUTOTUNE_LOSER:
            return []
        known.trials = dict.fromkeys(known.trials, True)
        variants = self.budget(task.job).variants.setdefault(task.kernel, [])
        variants += [] if recipe_id in variants else [recipe_id]
        # Each kernel's first variant goes before any kernel's second, in case the budget does not cover them all.
        urgency = TRIAL + AUTOTUNE_LOSER * variants.index(recipe_id) + task.urgency
        tasks = (msgspec.structs.replace(task, trial=trial, urgency=urgency, attempts=0) for trial in due)
        return [msgspec.structs.replace(known.saved, task=each) for each in tasks]
