"""The interface through which analyses read a store. Every engine gives the same answers."""

from collections.abc import Callable, Collection, Iterator
from typing import Any, Protocol, TypeVar

import msgspec
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import (
    B,
    Compile,
    CompileDetail,
    Inputs,
    PassesState,
    PendingRecipe,
    Status,
    stage_digest,
)
from triton_trace_collector.model.gpu_events import GpuEvent
from triton_trace_collector.model.jobs import Drop, Event, Job, Mark
from triton_trace_collector.model.launches import Autotune, LaunchWindow
from triton_trace_collector.model.trials import PendingTrial
from triton_trace_proto.recipe import ReplayResult
from triton_trace_proto.trials.records import TrialResult

E = TypeVar("E", bound=Event)


class CompileFilter(msgspec.Struct, kw_only=True, frozen=True):
    job: str | None = None
    kernel: str | None = None  # a name or a glob
    rank: int | None = None
    status: Status | None = None
    cache: str | None = None
    target: str | None = None
    hash: str | None = None
    passes_state: PassesState | None = None
    labels: tuple[str, ...] = ()  # as NAME=VALUE; a compile must have all
    since_us: int | None = None
    until_us: int | None = None
    limit: int | None = None  # keeps the newest
    offset: int = 0  # skips so many of the newest first

    def from_the_newest(self) -> "CompileFilter":
        """Return the filter for this page together with all newer ones."""
        limit = None if self.limit is None else min(self.limit + self.offset, 2**62)
        return msgspec.structs.replace(self, limit=limit, offset=0)


EQUALITY_FILTERS = ("job", "rank", "status", "cache", "target", "passes_state")  # `hash` is indexed apart


def is_glob(kernel: str) -> bool:
    return not set("*?[").isdisjoint(kernel)


class HasAttachments(Protocol):
    def attachment(self, digest: str) -> bytes:
        """Return an attachment's decoded content. It may be a member of a pack. Raises NotFoundError."""


def attachment_or_none(reader: HasAttachments, digest: str) -> bytes | None:
    try:
        return reader.attachment(digest)
    except NotFoundError:
        return None


def stage_output(reader: HasAttachments, detail: CompileDetail, *stages: str) -> bytes | None:
    """Return the output of the compile's stage that has one of these names, or None if the store lacks it."""
    digest = stage_digest(detail, *stages)
    return attachment_or_none(reader, digest) if digest else None


class Reader(HasAttachments, Protocol):
    """Reads compiles, jobs, events and attachments from a store."""

    def for_group(self, compile_ids: Collection[str]) -> "Reader":
        """Return a reader for one analysis that examines these compiles in turn. They should be at most some hundreds.

        It gives the same answers, but reads ahead for the whole group, since each query to ClickHouse takes long.
        """

    def compiles(self, where: CompileFilter) -> list[Compile]:
        """Return the matching compiles, oldest first."""

    def skim(self, where: CompileFilter, kind: type[B]) -> Iterator[B]:
        """Yield what `compiles` returns, each as a `Brief` or a `Compile`. It is the quick way through a whole job.

        A query must not return these rows: a `Compile` may have None for `trace_id`, `constexprs` and `options`.
        `configuration.add_where_missing` fills in the last two.
        """

    def resolve(self, reference: str) -> str:
        """Return the id that an id, a unique prefix or a kernel's name means. Raises TraceError if none or several."""

    def row(self, compile_id: str) -> Compile | None:
        """Return one compile's row, or None if the store does not have it."""

    def rows(self, compile_ids: Collection[str]) -> dict[str, Compile]:
        """Return the rows of those compiles that the store has, by id."""

    def detail(self, compile_id: str) -> CompileDetail:
        """Return a compile in full, except for `reasons`, which an analysis adds. Raises NotFoundError."""

    def inputs(self, compile_ids: Collection[str]) -> dict[str, Inputs]:
        """Return each compile's inputs, by id. Compiles with equal inputs may share one object."""

    def replays(self, recipe_ids: Collection[str]) -> dict[str, ReplayResult]:
        """Return the best replay result of each recipe that has one."""

    def trials(self, recipe_ids: Collection[str]) -> dict[str, list[TrialResult]]:
        """Return the trials of each recipe that has any, finished or not, in a fixed order."""

    def replay_of(self, compile_id: str) -> ReplayResult | None:
        """Return the result whose passes this compile shows: its own inline passes, else its recipe's."""

    def attributes(self, compile_id: str) -> dict[str, Any]:
        """Return all attributes of the compile's own span, or of an interpreted launch's. Raises NotFoundError."""

    def trace(self, trace_id: str) -> TracesData:
        """Return the spans of one trace as they were received. It is empty if the store has none."""

    def spans(self, compile_id: str) -> TracesData:
        """Return every stored span about the compile, from any trace: all that another store needs to show it."""

    def attachments(self, digests: list[str]) -> Iterator[bytes | None]:
        """Yield the content of each attachment, or None for one that is missing or damaged."""

    def compile_with(self, digest: str) -> str | None:
        """Return the id of a recent compile that has this attachment as a stage, a pass or its source."""

    def pending_recipes(self, limit: int, triton_build: str | None = None) -> list[PendingRecipe]:
        """Return the recipes that have no result and no live lease, most urgent first."""

    def pending_trials(self, limit: int, triton_build: str | None = None) -> list[PendingTrial]:
        """Return the trials that were queued and have no result."""

    def jobs(self, newest: int | None = None) -> list[Job]:
        """Return all jobs, or so many of those that started last, oldest first."""

    def ranks(self, job: str) -> list[int | None]:
        """Return the ranks that have compiles in a job, in any order. None stands for processes without a rank."""

    def received_ms(self, job: str) -> int | None:
        """Return when a collector last received spans of this job, or None if the store does not know."""

    def events(self, kind: type[E], job: str | None) -> list[E]:
        """Return the events of one type in a job, or in all jobs, in any order."""

    def gpu_events(self, jobs: Collection[str]) -> list[GpuEvent]:
        """Return these jobs' GPU faults and hangs as they were recorded, oldest first."""

    def marks(self, job: str) -> list[Mark]: ...

    def autotunes(self, *, job: str | None = None, id: str | None = None) -> list[Autotune]: ...

    def launch_windows(self, compile_id: str) -> list[LaunchWindow]: ...

    def drops(self, job: str | None = None) -> list[Drop]: ...


def page_newest_first(
    fetch: Callable[[int | None, int], list[Compile]], until_us: int | None, size: int
) -> Iterator[Compile]:
    """Yield compiles newest first, a page at a time. `fetch(until_us, limit)` lists a page, oldest first."""
    seen: set[str] = set()
    while True:
        page = fetch(until_us, size)
        yield from (row for row in reversed(page) if row.id not in seen)
        if len(page) < size:
            return
        # The next page starts at this one's earliest time, which more compiles than a page holds may share.
        size *= 2 if page[0].start_us == page[-1].start_us else 1
        until_us, seen = page[0].start_us, {row.id for row in page}
