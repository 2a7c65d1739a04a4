"""What `warm` is to write into a cache, and what it did."""

from typing import Literal

import msgspec

from triton_trace_proto.warmed_cache import Uncacheable

Item = Literal["compile", "choice", "host_module"]
Cause = (
    Uncacheable
    | Literal[
        "failed",
        "overridden",
        "stale",
        "damaged",
        "diverged",
        "skipped_passes",
        "other_build",
        "not_recorded",
        "missing",
        "invalid",
        "no_cache",
        "other_choice",
        "other_winner",
        "unwritable",
    ]
)


class NotWarmed(msgspec.Struct, kw_only=True):
    """A compile, an autotuning choice or a C module that the next start may have to make again, and why."""

    item: Item
    id: str  # of its compile, autotuning or span
    kernel: str
    cause: Cause
    reason: str


class PlannedEntry(msgspec.Struct, kw_only=True):
    """One entry of Triton's cache."""

    id: str  # the compile whose files it gets
    used_ids: list[str]  # a compile for each key under which the job used it. Empty for a config that only lost.


class PlannedChoice(msgspec.Struct, kw_only=True):
    """The autotuning whose choice all ranks get."""

    id: str
    winner_hash: str | None


class WarmPlan(msgspec.Struct, kw_only=True):
    """The records of a job that are fit to be put into a cache, by id, and those that are not."""

    job: str
    entries: list[PlannedEntry] = []
    choices: list[PlannedChoice] = []
    host_modules: list[str] = []
    not_warmed: list[NotWarmed] = []
    unproven: int = 0  # entries that read values outside Triton's key, and that no recorded compile made
    disagreements: int = 0  # choices on which the job's processes differed


class Counts(msgspec.Struct, kw_only=True):
    written: int = 0
    present: int = 0  # the cache had them already, whole


class WarmResult(msgspec.Struct, kw_only=True):
    """What `warm` did to a cache."""

    job: str
    cache: str
    used_at: str  # where the cache must be when a job uses it
    compiles: Counts = msgspec.field(default_factory=Counts)
    choices: Counts = msgspec.field(default_factory=Counts)
    host_modules: Counts = msgspec.field(default_factory=Counts)
    variables: dict[str, str] = {}  # to set for the next start
    not_warmed: list[NotWarmed] = []
    notes: list[str] = []

    @property
    def is_empty(self) -> bool:
        """Whether the cache has none of the job's compiles or choices."""
        return not any(counts.written or counts.present for counts in (self.compiles, self.choices))
