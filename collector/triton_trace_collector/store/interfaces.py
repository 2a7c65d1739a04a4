"""What a storage engine implements. Every method is thread-safe, and raises UnavailableError when the engine fails.

A write returns only once it is durable. After one that raised, any part of it may be there: the sender repeats it.
"""

from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, TypeVar

from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import B, Compile
from triton_trace_collector.model.jobs import Job
from triton_trace_collector.model.reader import CompileFilter
from triton_trace_collector.store.records import (
    AttachmentRow,
    Batch,
    Change,
    ChunkQuery,
    Fact,
    FactKind,
    Removed,
    Usage,
)

T = TypeVar("T")


class CompileTable(Protocol):
    """The part of an index that has one row for each compile."""

    def scan(self, where: CompileFilter) -> Iterator[Compile]:
        """Yield the matching rows as they were stored, so never `lost`, by `(start_us, id)`. Time bounds are inclusive.

        `kernel` matches an equal name, or as a case-sensitive glob with `*`, `?` and `[...]`.
        """

    def skim(self, where: CompileFilter, kind: type[B]) -> Iterator[B]:
        """As `scan`, but rows need have only the fields that `Reader.skim` promises."""

    def by_id(self, compile_ids: Collection[str]) -> dict[str, Compile]: ...

    def by_prefix(self, prefix: str, limit: int) -> list[Compile]:
        """Return the rows whose id starts with these hex digits."""

    def pending_recipes(self, limit: int, build: str | None, now_us: int) -> list[Compile]:
        """Return the most urgent row of each recipe that waits for replay and has no live lease, most urgent first."""

    def ranks(self, job: str) -> list[int | None]:
        """Return the distinct ranks of a job's rows, in any order."""

    def with_rows(self, jobs: Collection[str]) -> set[str]:
        """Return those of the jobs that have a row."""

    def jobs(self, newest: int | None = None) -> list[Job]:
        """Return the totals of each job, or of so many of the last, by `(start_us, name)`.

        `ranks` counts distinct ranks, and is at least 1. `failed` leaves out rejected compiles. `running` is left at 0.
        """


class AttachmentTable(Protocol):
    """The part of an index that says where each attachment is stored."""

    def find(self, digests: Collection[str]) -> dict[str, AttachmentRow]: ...

    def known(self, digests: Collection[str]) -> set[str]:
        """Return the digests whose blobs must stay: they have a row, or a `touch` under way may bring it back."""

    def add(self, rows: Collection[AttachmentRow]) -> None:
        """Store the rows. A member of several packs must stay readable while any of those packs is kept."""

    def touch(self, digests: Collection[str], now_us: int) -> None:
        """Set `touched_us` of the stored ones to at least `now_us`, so that retention keeps them."""


class Index(Protocol):
    """The database of a store. It holds everything but the content of attachments."""

    compiles: CompileTable
    attachments: AttachmentTable

    def write(self, batch: Batch) -> list[Change]:
        """Store the batch, then the rows of `fold.refold(batch.facts, self.facts)`. Return the rows that changed.

        Facts must be readable before the fold runs: of two concurrent writers, the later then sees the facts of both.
        """

    def facts(self, kind: FactKind, subjects: Collection[str] | None) -> list[Fact]:
        """Return the highest version in each slot of these subjects (up to 100,000), or of all, in any order."""

    def chunks(self, trace_ids: Collection[str]) -> list[tuple[str, bytes, bytes]]:
        """Return the trace id, envelope and data of each chunk of these traces, in any order. Repeats do no harm."""

    def find_traces(self, query: ChunkQuery) -> Generator[str, None, None]:
        """Yield the trace id of each matching chunk, latest `last_start_us` first. Repeats do no harm."""

    def operations(self) -> list[tuple[str, str, int]]:
        """Return each distinct (service, span name, span kind) that was written."""

    def claim(self, recipe_ids: list[str], worker: str, now_us: int, until_us: int) -> str | None:
        """Lease the first recipe that has no live lease of another worker. Two workers never get the same one."""

    def remove_traces(self, before_us: int) -> Removed:
        """Removes each trace with no chunk or fact received since then: its chunks, its facts and its row.

        A recipe's trace stays while a kept row has that recipe.
        """

    def remove_attachments(self, before_us: int) -> int:
        """Removes the rows of attachments that nothing needs, and returns how many, members of packs apart.

        Needed are those that a chunk references, those touched since then, the parents of needed ones, and the
        members of needed packs.
        """

    def removable(self, before_us: int, unused_before_us: int) -> Usage:
        """Count what `remove_traces(before_us)` and then `remove_attachments(unused_before_us)` would remove.

        It writes nothing. `index_bytes` is left at 0.
        """

    def received_cutoff(self, fraction: float) -> int:
        """Return a time before which about this fraction of the traces, and at least one, was last received."""

    def usage(self) -> Usage: ...

    def setting(self, name: str) -> bytes | None: ...

    def set_setting(self, name: str, value: bytes) -> None:
        """Store a named value. The last write wins, and retention never removes it."""

    def close(self) -> None: ...


class Blobs(Protocol):
    """A key-value store for attachments. Keys are letters, digits and `-`. Of two puts of one key, either may stay."""

    def put(self, blobs: Mapping[str, bytes]) -> None: ...

    def get(self, key: str) -> bytes | None: ...

    def keys(self) -> Iterator[str]: ...

    def delete(self, keys: Collection[str]) -> None:
        """Delete these blobs. A key that is not there is no error."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Store:
    index: Index
    blobs: Blobs

    def close(self) -> None:
        self.index.close()
        self.blobs.close()


def pending_migrations(what: str, found: int, migrations: Sequence[T]) -> list[tuple[int, T]]:
    """Return the migrations that a store of format `found` still needs, each with the format that it leads to.

    The first migration makes format 1 from nothing, so the current format is their number. A newer store is refused.
    """
    if found > len(migrations):
        raise TraceError(
            f"{what} has format {found}, and this release reads up to {len(migrations)}: upgrade triton-trace"
        )
    return list(enumerate(migrations, start=1))[found:]
