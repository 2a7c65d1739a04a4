"""Keeps the waiting tasks of a spool on disk, and marks those that are done."""

import contextlib
import os
from collections.abc import Collection
from pathlib import Path

import msgspec
import zstandard

from triton_trace.replay.task import Task
from triton_trace_proto import folder
from triton_trace_proto.outbox import write_durably
from triton_trace_proto.recipe import Recipe

_SUFFIX = ".1.task"


class SavedTask(msgspec.Struct):
    """A task with all that it needs. A trial has the recipe and the source that it is derived from."""

    task: Task
    recipe: Recipe
    source: bytes  # compressed, as is the next
    cubin: bytes

    def decompressed(self) -> tuple[bytes, bytes]:
        return zstandard.decompress(self.source), zstandard.decompress(self.cubin)


class _TrialsOfRecipe(msgspec.Struct):
    proposed: str = ""  # as in the replay's result
    done: set[str] = set()


class TaskFiles:
    def __init__(self, spool: folder.Spool) -> None:
        self._spool = spool

    def listed(self, known: Collection[str]) -> list[tuple[int, str]]:
        """Return when each task that is not `known` was saved, and its id, oldest first."""
        found = []
        for path in Path(self._spool.recipes).glob("*" + _SUFFIX):
            if (task_id := path.name.removesuffix(_SUFFIX)) not in known:
                with contextlib.suppress(FileNotFoundError):
                    found.append((path.stat().st_mtime_ns, task_id))
        return sorted(found)

    def save(self, saved: SavedTask) -> None:
        write_durably(self._path(saved.task.id), msgspec.msgpack.encode(saved))

    def load(self, task_id: str) -> SavedTask | None:
        path = self._path(task_id)
        try:
            saved = msgspec.msgpack.decode(path.read_bytes(), type=SavedTask)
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
        return saved if saved.task.id == task_id else None

    def remove(self, task_id: str) -> None:
        self._path(task_id).unlink(missing_ok=True)

    def mark_replayed(self, task: Task, *, is_final: bool, proposed: str) -> None:
        """Mark a recipe as done: for good, or only for the jobs that it was tried for."""
        if proposed:
            self._write_trials(task.recipe_id, _TrialsOfRecipe(proposed, self._trials(task.recipe_id).done))
        tried_for = b"" if is_final else msgspec.json.encode(sorted(task.owners))
        write_durably(Path(self._spool.replayed, task.recipe_id), tried_for)

    def mark_tried(self, task: Task) -> None:
        trials = self._trials(task.recipe_id)
        trials.done.add(task.id)
        self._write_trials(task.recipe_id, trials)

    def is_done(self, task: Task) -> bool:
        if task.trial is not None:
            return task.id in self._trials(task.recipe_id).done
        try:
            tried_for = Path(self._spool.replayed, task.recipe_id).read_bytes()
            return not tried_for or task.owners <= msgspec.json.decode(tried_for, type=set[str])
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return False

    def proposed(self, recipe_id: str) -> str:
        return self._trials(recipe_id).proposed

    def _path(self, task_id: str) -> Path:
        return Path(self._spool.recipes, task_id + _SUFFIX)

    def _trials(self, recipe_id: str) -> _TrialsOfRecipe:
        try:
            return msgspec.json.decode(Path(self._spool.trials_file(recipe_id)).read_bytes(), type=_TrialsOfRecipe)
        except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError):
            return _TrialsOfRecipe()

    def _write_trials(self, recipe_id: str, trials: _TrialsOfRecipe) -> None:
        write_durably(Path(self._spool.trials_file(recipe_id)), msgspec.json.encode(trials))
