"""What an index holds. No record depends on what came before it, so writes may repeat and come in any order."""

import math
from typing import Literal

import msgspec

from triton_trace_collector.base import limits
from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.jobs import EventKind

FactKind = (
    Literal[
        "compile",
        "inputs",
        "label",
        "refusing",
        "received",
        "outcome",
        "user",
        "result",
        "trial",
        "origin",
        "window",
        "launches",
        "autotune",
        "gpu",
    ]
    | EventKind
)


class Chunk(msgspec.Struct, gc=False):
    """The spans of one trace that came in one request, from one resource and scope. `(trace_id, key)` is its key."""

    trace_id: str
    key: int  # a hash of the content, as a signed 64-bit number
    service: str
    envelope: bytes  # a ResourceSpans that holds one ScopeSpans and no spans; many chunks have the same
    data: bytes  # a ScopeSpans that holds only spans
    first_start_us: int
    last_start_us: int
    longest_us: int
    terms: frozenset[str]  # what a search can ask for by equality; few distinct sets occur
    references: frozenset[str]  # digests of attachments that must stay while it does


class Fact(msgspec.Struct, gc=False):
    """What one span says about a subject, such as a compile. Per `(kind, subject, slot)`, the highest version wins."""

    kind: FactKind
    subject: str
    slot: str
    version: int  # from 0 to 2**48
    trace_id: str  # retention removes the fact with this trace
    data: bytes


class Batch(msgspec.Struct):
    """All that one OTLP request adds to the index."""

    received_us: int  # by the receiver's clock: retention counts age from here
    chunks: list[Chunk] = []
    facts: list[Fact] = []
    operations: set[tuple[str, str, int]] = set()  # service, span name, OTLP span kind
    spans: int = 0


class Row(msgspec.Struct, gc=False):
    """A compile's row as folded from its facts. Of two with one id, the higher version has seen more facts."""

    compile: Compile
    version: int
    build: str  # of Triton
    urgency: int  # of its replay: 0 for a failure, 1 for a kernel that the job runs, 2 for the rest


class Change(msgspec.Struct, gc=False):
    """A compile's row before and after a write. `before` is None for a new compile."""

    before: Compile | None
    after: Compile


class ChunkQuery(msgspec.Struct, kw_only=True):
    """The conditions of a search for chunks. A chunk must meet all of them."""

    service: str | None = None
    terms: list[str] = []  # each is among its terms
    needles: list[list[bytes]] = []  # of each list, one occurs in its data or its envelope
    resource_needles: list[list[bytes]] = []  # a hint: those of `needles` that need be looked for in envelopes only
    since_us: int | None = None  # last_start_us >= since_us
    until_us: int | None = None  # first_start_us <= until_us
    min_duration_us: int | None = None  # longest_us >= min_duration_us
    deadline: float = math.inf  # by time.monotonic(); a scan that is still going then raises TooSlowError


class TooSlowError(TraceError):
    def __init__(self) -> None:
        super().__init__(f"the search took over {limits.SEARCH_SECONDS} s: narrow its time range, or name an operation")


class AttachmentRow(msgspec.Struct, gc=False):
    """Where an attachment is stored. Of several rows for one digest, an engine may keep any."""

    digest: str
    blob: str  # a key of the blob store, or "" for a member of a pack
    parent: str  # the pack that holds it or the base of a delta, else ""
    stored_bytes: int
    touched_us: int  # when a sender last put it or was told that it need not


class Usage(msgspec.Struct, kw_only=True):
    traces: int
    compiles: int
    attachments: int  # members of packs apart
    index_bytes: int
    attachment_bytes: int

    @property
    def total_bytes(self) -> int:
        return self.index_bytes + self.attachment_bytes


class Removed(msgspec.Struct, kw_only=True):
    traces: int = 0
    compiles: int = 0
    recipes: list[str] = []  # whose results are gone
