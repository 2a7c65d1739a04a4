"""Replays the recipes that a folder or a collector still lacks passes for. Every one of them counts as foreign."""

import os
import time
from collections import Counter
from collections.abc import Callable, Sequence

import msgspec

from triton_trace.replay.child.protocol import Build
from triton_trace.replay.queue import ReplayQueue
from triton_trace.replay.task import Task
from triton_trace.sidecar.convert.replay_output import ReplayOutput
from triton_trace.sidecar.export.client import CollectorClient
from triton_trace.sidecar.outbox.drops import DropCounter
from triton_trace.sidecar.outbox.writer import OutboxWriter
from triton_trace.spool.destination import Destination
from triton_trace_collector.client.traces import Traces
from triton_trace_collector.errors import NotFoundError, TraceError, UnavailableError
from triton_trace_collector.model.compiles import PendingRecipe
from triton_trace_proto import folder
from triton_trace_proto.otlp.failures import SendError
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.recipe import Recipe, ReplayResult
from triton_trace_proto.v1.attachments_pb2 import Attachment, ClaimRecipeResponse

_BATCH = 16
_MAX_LISTED = 1000
_LOOK_SECONDS = 2.0
_RETRY_SKIPPED_SECONDS = 3600.0
Announce = Callable[[Task, ReplayResult], None]


class _Claims:
    def __init__(self, destination: Destination) -> None:
        self.client = CollectorClient(destination)
        self.problem: str | None = None
        self._worker = f"{folder.this_host()}/replay/{os.urandom(4).hex()}"

    def claim(self, recipe_ids: Sequence[str], lease_seconds: int) -> ClaimRecipeResponse | None:
        try:
            return self.client.claim(recipe_ids, lease_seconds, self._worker)
        except SendError as error:
            self.problem = str(error)
            return None


class Worker:
    """`destination` is None for a folder. `step` raises TraceError while a collector fails, and may be tried again."""

    def __init__(self, traces: Traces, destination: Destination | None, scratch: str, announce: Announce) -> None:
        spool = folder.Spool.of_this_host(scratch)
        self._traces, self._announce = traces, announce
        self._outbox = Outbox(spool.outbox)
        self._output = ReplayOutput(OutboxWriter(self._outbox, drops=DropCounter()))
        self._claims = None if destination is None else _Claims(destination)
        self._queue = ReplayQueue(spool, self, self._claims)
        self._queue.hurry = True
        self._build: Build | str | None = None
        self._taken: set[str] = set()
        self._looked_at = self._forgot_at = float("-inf")
        self._results = 0

    def publish(self, task: Task, result: ReplayResult, attachments: list[Attachment]) -> bool:
        is_kept = self._output.publish(task, result, attachments)
        self._results += 1
        self._announce(task, result)
        return is_kept

    def pending(self) -> int:
        return self._queue.pending()

    def build(self) -> Build | str:
        """The Triton of this environment, or why there is none."""
        self._build = self._build or self._queue.replayer.own_build()
        return self._build

    def step(self) -> bool:
        """False when nothing is left that this machine can replay."""
        self._deliver()
        if not self._queue.pending() or (self._queue.pending() < _BATCH and self._is_time_to_look()):
            self._look()
        if not self._queue.step():
            if self._claims is not None and (problem := self._claims.problem):
                self._claims.problem = None
                raise UnavailableError(problem)
            if not self._queue.pending():
                return False
            self._queue.wait(0.1)
        return True

    def left(self) -> Counter[str]:
        """How many recipes stay pending here, by the reason."""
        reasons: Counter[str] = Counter()
        for each in self._traces.pending_recipes(limit=_MAX_LISTED):
            wanted, build = Build(each.triton_version, each.triton_build), self.build()
            if (isinstance(build, str) or build.digest != wanted.digest) and each.recipe_id not in self._taken:
                reasons[wanted.describe_mismatch(build)] += 1
        return reasons + Counter(self._queue.unplayable.values())

    def close(self) -> None:
        self._queue.close()
        if self._claims is not None:
            self._claims.client.close()

    def _deliver(self) -> None:
        if self._results:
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
            self._results = 0

    def _is_time_to_look(self) -> bool:
        return time.monotonic() - self._looked_at > _LOOK_SECONDS

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        if not self._queue.pending() and self._looked_at - self._forgot_at > _RETRY_SKIPPED_SECONDS:
            self._taken.clear()
            self._queue.unplayable.clear()
            self._forgot_at = self._looked_at
        if self._build is None and not self._traces.pending_recipes(limit=1):
            return  # without importing Triton
        if isinstance(build := self.build(), str):
            return
        limit = min(2 * _BATCH + len(self._queue.unplayable), _MAX_LISTED)
        for each in self._traces.pending_recipes(limit=limit, triton_build=build.digest):
            if each.recipe_id not in self._taken:
                self._take(each)
                self._taken.add(each.recipe_id)

    def _cubin(self, pending: PendingRecipe) -> bytes:
        try:
            return self._traces.ir(pending.compile_id, stage="cubin")
        except UnavailableError:
            raise
        except TraceError:  # It has none.
            return b""

    def _take(self, pending: PendingRecipe) -> None:
        try:
            recipe = msgspec.json.decode(self._traces.attachment(pending.recipe_id), type=Recipe)
            if recipe.format > Recipe.FORMAT:
                problem = "was made by a later release: upgrade triton-trace"
            else:
                task = Task(
                    recipe_id=pending.recipe_id,
                    compile_id=pending.compile_id,
                    kernel=pending.kernel,
                    paths=pending.paths,
                )
                self._queue.add(task, recipe, self._traces.attachment(recipe.source), self._cubin(pending))
                return
        except NotFoundError:
            problem = "has not arrived whole, or was dropped"
        except UnavailableError:
            raise
        except (TraceError, msgspec.DecodeError, ValueError, OverflowError, RecursionError) as error:
            problem = f"cannot be read: {error}"
        self._queue.unplayable[pending.recipe_id] = problem
