"""What an engine implements. Every method is thread-safe, and raises UnavailableError when the engine fails.

A write returns only once it is durable. After one that raised, any part of it may be there: the sender repeats it.
"""

from collections.abc import Collection, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

from triton_trace_collector.model.compiles import Compile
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


class Index(Protocol):
    def write(self, batch: Batch) -> list[Change]:
        """Stores the batch, then the rows of `fold.refold(batch.facts, self.facts)`. Returns the rows that changed.

        Facts must be readable before the fold runs: of two concurrent writers, the later then sees the facts of both.
        """

    def facts(self, kind: FactKind, subjects: Collection[str] | None) -> list[Fact]:
        """The holding fact of each slot of these subjects, or of all, in any order. There may be 100,000 subjects."""

    def chunks(self, trace_ids: Collection[str]) -> list[tuple[str, bytes, bytes]]:
        """The trace id, envelope and data of each chunk of these traces, in any order. Repeats do no harm."""

    def find_traces(self, query: ChunkQuery) -> Generator[str, None, None]:
        """The trace of each matching chunk, by falling `last_start_us`. The caller stops early; repeats do no harm."""

    def operations(self) -> list[tuple[str, str, int]]:
        """Every distinct member of the batches' `operations`."""

    def compiles(self, where: CompileFilter) -> list[Compile]:
        """Rows as they were folded, so never `lost`, by `(start_us, id)`. Both time bounds are inclusive.

        `kernel` matches an equal name, or as a case-sensitive glob with `*`, `?` and `[...]`.
        """

    def compiles_by_id(self, compile_ids: Collection[str]) -> list[Compile]:
        """The rows with these whole ids, in any order."""

    def compiles_by_prefix(self, prefix: str, limit: int) -> list[Compile]:
        """Rows whose id starts with these hex digits."""

    def jobs(self) -> list[Job]:
        """Sums over the rows that have a job, by `(start_us, name)`.

        `ranks` counts distinct ranks, and is at least 1. `failed` leaves out rejected compiles. `running` is left at 0.
        """

    def pending_recipes(self, limit: int, build: str | None, now_us: int) -> list[Compile]:
        """One row for each recipe of `pending` rows that has no live lease: its most urgent. Lowest urgency first."""

    def claim(self, recipe_ids: list[str], worker: str, now_us: int, until_us: int) -> str | None:
        """Leases the first of these that has no live lease of another worker. Two workers never get the same one."""

    def attachments(self, digests: Collection[str]) -> dict[str, AttachmentRow]: ...

    def known_attachments(self, digests: Collection[str]) -> set[str]:
        """Those that are there, or that a touch under way may bring back. Their blobs must stay."""

    def add_attachments(self, rows: Collection[AttachmentRow]) -> None:
        """A digest that is a member of several packs must stay readable while any of them is kept."""

    def touch_attachments(self, digests: Collection[str], now_us: int) -> None:
        """Raises `touched_us` of those that are there."""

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
        """What `remove_traces(before_us)` and then `remove_attachments(unused_before_us)` would remove.

        It writes nothing. `index_bytes` is left at 0.
        """

    def received_cutoff(self, fraction: float) -> int:
        """A time before which about this fraction of the traces, and at least one, was last received."""

    def usage(self) -> Usage: ...

    def setting(self, name: str) -> bytes | None: ...

    def set_setting(self, name: str, value: bytes) -> None:
        """The last write holds. Retention never removes a setting."""

    def close(self) -> None: ...


class Blobs(Protocol):
    """Keys are ASCII letters, digits and `-`. Two puts of one key hold the same attachment, so either may stay."""

    def put(self, blobs: Mapping[str, bytes]) -> None: ...

    def get(self, key: str) -> bytes | None: ...

    def keys(self) -> Iterator[str]: ...

    def delete(self, keys: Collection[str]) -> None:
        """A key that is not there is no error."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Store:
    index: Index
    blobs: Blobs

    def close(self) -> None:
        self.index.close()
        self.blobs.close()
