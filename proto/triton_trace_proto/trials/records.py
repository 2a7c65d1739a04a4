"""A trial, and what compiling it showed."""

import enum
from collections.abc import Sequence
from typing import Literal

import msgspec

from triton_trace_proto import ids
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.ir import portable
from triton_trace_proto.recipe import Recipe
from triton_trace_proto.resources import Resources
from triton_trace_proto.trials.changes import Change, EditOperation


class Until(str, enum.Enum):
    """How far a trial is compiled. Each step costs more, and also gives what the earlier ones give."""

    SHARED_MEMORY = "shared_memory"  # the figures of the TTGIR, and `shared_bytes`
    ASSEMBLY = "assembly"  # the figures of the PTX or AMDGCN. On AMD also registers and spills
    REGISTERS = "registers"  # registers and spills, for which NVIDIA needs ptxas


class Trial(msgspec.Struct, frozen=True):
    """The changes to make to a recipe, in order, and how far to compile the result."""

    changes: tuple[Change, ...]
    until: Until
    shared_limit: int | None = None  # the bytes of shared memory that the kernel should fit in

    def id(self, recipe_id: str) -> str:
        """Return the id under which this trial of a recipe is claimed and stored."""
        return ids.digest(recipe_id.encode() + msgspec.json.encode(self))

    def derive(self, recipe: Recipe, source: bytes) -> tuple[Recipe, bytes]:
        """Return the recipe and the source IR with the changes made. Raises NotApplicableError."""
        options, text = recipe.options, source.decode(errors="surrogateescape")
        for change in self.changes:
            options, text = change.edit_options(options), change.edit_source(text)
        source = text.encode(errors="surrogateescape")
        return msgspec.structs.replace(recipe, options=options, source=ids.digest(source)), source

    @property
    def ttir_edits(self) -> list[EditOperation]:
        """The changes that `derive` leaves to the replay process."""
        return [each for each in self.changes if isinstance(each, EditOperation)]


def encode_trials(trials: Sequence[Trial]) -> str:
    return msgspec.json.encode(trials).decode() if trials else ""


def decode_trials(text: str) -> list[Trial]:
    """Return the trials that `encode_trials` wrote, or none if this release cannot read them."""
    try:
        return msgspec.json.decode(text or "[]", type=list[Trial])
    except msgspec.DecodeError:
        return []


class TrialResult(Resources, frozen=True, kw_only=True):
    """What the changed kernel uses, and what the compiler made of it. What lies beyond `trial.until` is None."""

    trial: Trial
    # failed: the compiler refused the change, or crashed. gave_up: replay could not finish. skipped: over the budget.
    outcome: Literal["waiting", "skipped", "gave_up", "failed", "ok"]
    error: str | None = None
    code: CodeFigures | None = None  # as stored, its folders are the placeholders of `portable`
    instructions: str | None = None  # as a compile's: two kernels with the same instructions have the same
    cpu_ms: float = 0

    def relocated(self, old: Sequence[str], new: Sequence[str]) -> "TrialResult":
        """Return the result with the folders `old` replaced by `new`, in its figures and its error."""
        error = self.error and portable.relocate_message(self.error, old, new)
        return msgspec.structs.replace(self, code=self.code and self.code.relocated(old, new), error=error)
