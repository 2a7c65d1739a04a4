"""The worker of `triton-trace replay`. It treats every recipe as another user's, and so as untrusted."""

import os
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NoReturn

import msgspec

from triton_trace.base.settings import Settings
from triton_trace.replay.child.protocol import Build
from triton_trace.replay.queue import ReplayQueue
from triton_trace.replay.task import AUTOTUNE_LOSER, OTHER, TRIAL, Task
from triton_trace.replay.task_files import SavedTask
from triton_trace.sidecar.convert.replay_output import ReplayOutput
from triton_trace.sidecar.export.client import CollectorClient
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace.spool.destination import Destination
from triton_trace_collector.base import units
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.errors import NotFoundError, TraceError, UnavailableError
from triton_trace_collector.model.compiles import PendingRecipe
from triton_trace_collector.model.trials import PendingTrial
from triton_trace_proto import folder
from triton_trace_proto.otlp.failures import SendError
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.recipe import Recipe, ReplayResult
from triton_trace_proto.trials.records import Trial, TrialResult
from triton_trace_proto.v1.attachments_pb2 import Attachment, ClaimRecipeResponse

_BATCH = 32  # enough to keep every replay process busy
_MAX_LISTED = 1000
_LOOK_SECONDS = 2.0
_LOOK_FOR_TRIALS_SECONDS = 15.0
_RETRY_SKIPPED_SECONDS = 3600.0
_IDLE_SECONDS = 1.0
_SURVEY_SECONDS = 30.0


class _Claims:
    """Claims recipes at a collector, so that no two workers replay the same one."""

    def __init__(self, destination: Destination) -> None:
        self.client = CollectorClient(destination)
        self.problem: str | None = None
        self._worker = f"{folder.this_host()}/replay/{os.urandom(4).hex()}"

    def claim(self, queued_us: Mapping[str, int], lease_seconds: int) -> ClaimRecipeResponse | None:
        try:
            return self.client.claim(queued_us, lease_seconds, self._worker)
        except SendError as error:
            self.problem = str(error)
            return None


class Worker:
    """Replays the pending recipes and trials of a folder or a collector, and announces each result in a line."""

    def __init__(self, traces: Traces, settings: Settings, announce: Callable[[str], None]) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="triton-trace-replay-", ignore_cleanup_errors=True)
        spool = folder.Spool.of_this_host(self._scratch.name)
        self._traces, self._announce = traces, announce
        self._outbox = Outbox(spool.outbox)
        self._writer = OutboxWriter(self._outbox, drops=DropCounter())
        self._output = ReplayOutput(self._writer)
        self._claims = _Claims(Destination.of(settings)) if settings.endpoint else None
        self._queue = ReplayQueue(spool, self, self._claims, max_processes=settings.replay_processes)
        self._queue.hurry = True
        self._build: Build | str | None = None
        self._taken: set[str] = set()
        self._looked_at = self._forgot_at = self._looked_for_trials_at = float("-inf")
        self._replayed = self._published = self._delivered = 0

    def replay_all(self) -> int:
        """Replay all that this machine can, and return the count. Raises TraceError if any recipe is left."""
        while self._step():
            pass
        if left := self._left():
            raise TraceError("; ".join(_describe_left(left)))
        return self._replayed

    def follow(self, note: Callable[[str, str], None]) -> NoReturn:
        """Replay recipes as they arrive, forever. Calls `note(message, style)` once for each new problem."""
        if isinstance(build := self._own_build, str):
            raise TraceError(f"{build}; a replay worker needs the Triton that the jobs use")
        note(f"Replaying recipes of {build} as they arrive.", "")
        reported: set[str] = set()
        problem, surveyed_at = None, float("-inf")
        while True:
            try:
                if self._step():
                    problem = None
                    continue
                if time.monotonic() - surveyed_at > _SURVEY_SECONDS:
                    left, surveyed_at = self._left(), time.monotonic()
                    for line in _describe_left({reason: left[reason] for reason in left.keys() - reported}):
                        note(line, "yellow")
                    reported = set(left)
            except (TraceError, OSError) as error:
                if str(error) != problem:
                    note(f"{error}; trying again", "yellow")
                problem = str(error)
            time.sleep(_IDLE_SECONDS)

    def publish(self, task: Task, result: ReplayResult, attachments: list[Attachment]) -> bool:
        is_kept = self._output.publish(task, result, attachments)
        self._replayed += 1
        self._published += 1
        self._announce(f"{units.short_id(task.compile_id)}  {task.kernel}: {_describe_result(result)}")
        return is_kept

    def publish_trial(self, saved: SavedTask, result: TrialResult) -> None:
        self._output.publish_trial(saved, result)
        self._writer.commit()
        self._taken.add(saved.task.id)
        self._published += 1
        if result.outcome != "waiting":
            self._replayed += 1
            self._announce(f"{units.short_id(saved.task.compile_id)}  {saved.task.kernel}: {_describe_trial(result)}")

    def pending(self) -> int:
        return self._queue.pending()

    @property
    def _own_build(self) -> Build | str:
        """The Triton of this environment, or why there is none."""
        self._build = self._build or self._queue.replayer.own_build()
        return self._build

    def _step(self) -> bool:
        """Deliver results and advance the queue. Return False when nothing is left that this machine can replay."""
        self._deliver()
        is_due = time.monotonic() - self._looked_at > _LOOK_SECONDS
        if not self._queue.pending() or (self._queue.pending() < _BATCH and is_due):
            self._queue_new_recipes()
        if not self._queue.step():
            if self._claims is not None and (problem := self._claims.problem):
                self._claims.problem = None
                raise UnavailableError(problem)
            if not self._queue.pending():
                return False
            self._queue.wait(0.1)
        return True

    def _left(self) -> Counter[str]:
        """Count the recipes that this machine cannot replay, by reason."""
        reasons: Counter[str] = Counter()
        for each in self._traces.pending_recipes(limit=_MAX_LISTED):
            wanted, build = Build(each.triton_version, each.triton_build), self._own_build
            if (isinstance(build, str) or build.digest != wanted.digest) and each.recipe_id not in self._taken:
                reasons[wanted.describe_mismatch(build)] += 1
        return reasons + Counter(self._queue.unplayable.values())

    def close(self) -> None:
        self._queue.close()
        if self._claims is not None:
            self._claims.client.close()
        self._scratch.cleanup()

    def _deliver(self) -> None:
        if self._delivered < self._published:
            for message in self._outbox.messages():
                try:
                    if message.kind == "spans":
                        self._traces.take_in(spans=[message.spans()])
                    else:
                        self._traces.take_in(attachments=[message.attachments()])
                except TraceError as error:
                    if not isinstance(error, UnavailableError):  # Sending it again would not help.
                        for each in self._outbox.messages():  # and a result must not arrive without its pass IR
                            if each.recipe_id == message.recipe_id:
                                each.remove()
                    raise
                message.remove()
            self._delivered = self._published

    def _queue_new_recipes(self) -> None:
        self._looked_at = time.monotonic()
        if not self._queue.pending() and self._looked_at - self._forgot_at > _RETRY_SKIPPED_SECONDS:
            self._taken.clear()
            self._queue.unplayable.clear()
            self._forgot_at = self._looked_at
        if self._build is None and not (self._traces.pending_recipes(limit=1) or self._traces.pending_trials(limit=1)):
            return  # without importing Triton
        if isinstance(build := self._own_build, str):
            return
        limit = min(2 * _BATCH + len(self._queue.unplayable), _MAX_LISTED)
        for each in self._traces.pending_recipes(limit=limit, triton_build=build.digest):
            if each.recipe_id not in self._taken:
                self._queue_recipe(each)
                self._taken.add(each.recipe_id)
        if not self._queue.pending() and self._looked_at - self._looked_for_trials_at > _LOOK_FOR_TRIALS_SECONDS:
            pending = self._traces.pending_trials(limit=_MAX_LISTED, triton_build=build.digest)
            trials = {each.trial_id: each for each in pending}
            for trial_id in [each for each in trials if each not in self._taken]:
                self._queue_recipe(trials[trial_id])
                self._taken.add(trial_id)
            if not self._queue.pending():
                self._looked_for_trials_at = self._looked_at

    def _cubin(self, pending: PendingRecipe) -> bytes:
        try:
            return self._traces.ir(pending.compile_id, stage="cubin")
        except UnavailableError:
            raise
        except TraceError:  # It has none.
            return b""

    def _queue_recipe(self, pending: PendingRecipe) -> None:
        try:
            trial = msgspec.json.decode(pending.trial, type=Trial) if isinstance(pending, PendingTrial) else None
            recipe = msgspec.json.decode(self._traces.attachment(pending.recipe_id), type=Recipe)
            if recipe.format > Recipe.FORMAT:
                problem = "was made by a later release: upgrade triton-trace"
            else:
                task = Task(
                    recipe_id=pending.recipe_id,
                    compile_id=pending.compile_id,
                    kernel=pending.kernel,
                    paths=pending.paths,
                    urgency=TRIAL if trial else OTHER if pending.used else AUTOTUNE_LOSER,
                    job=pending.job,
                    trial=trial,
                )
                cubin = b"" if trial else self._cubin(pending)
                self._queue.add(task, recipe, self._traces.attachment(recipe.source), cubin)
                return
        except NotFoundError:
            problem = "has not arrived whole, or was dropped"
        except UnavailableError:
            raise
        except (TraceError, msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
            problem = f"cannot be read: {error}"
        if not isinstance(pending, PendingTrial):
            self._queue.unplayable[pending.recipe_id] = problem


def _describe_left(left: Mapping[str, int]) -> list[str]:
    return [
        f"{units.counted(count, 'recipe')} left: {'each' if count > 1 else 'it'} {why}" for why, count in left.items()
    ]


def _describe_trial(result: TrialResult) -> str:
    if result.outcome == "skipped":
        return "a trial was skipped, since the job's trials have used their share of CPU time"
    return "1 trial" + (f", which ended with: {_first_line(result.error)}" if result.error else "")


def _describe_result(result: ReplayResult) -> str:
    passes = units.counted(len(result.passes), "pass")
    if (error := result.error) is None:
        return passes
    if result.outcome == "gave_up":
        return f"{passes}, then {_first_line(error.message)}"
    return f"{passes}; {result.outcome} in {error.pass_name or error.stage}"


def _first_line(text: str) -> str:
    return text.partition("\n")[0]
