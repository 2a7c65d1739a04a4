"""Jobs, and the events in them that are not compiles."""

from typing import Annotated, ClassVar, NewType

import msgspec

from triton_trace_collector.base.attributes import FromAttribute
from triton_trace_proto.names import common

# An imported compile is alone in a job, whose name is the sender's, this separator and the compile's short id.
IMPORT_SEPARATOR = "@"
EventKind = NewType("EventKind", str)


class Job(msgspec.Struct):
    """A job's name, with totals over its compiles."""

    name: str
    start_us: int
    end_us: int  # of its latest compile
    compiles: int
    ranks: int
    failed: int  # crashes included
    running: int
    compile_ms: float
    imported: bool = False  # `import` made it for a bundle's compile


class Event(msgspec.Struct, kw_only=True):
    """Something that happened in a job, reported by a span of its own. `Reader.events` lists those of one type.

    To add a type, subclass this and list it in EVENT_TYPES. Ingest fills its `FromAttribute` fields from the span's
    attributes, and any field called `name`, `time_us`, `job`, `rank` or `process` from the span and its resource.
    """

    SPAN_KIND: ClassVar[str]  # the span's `triton.kind`
    STORED_AS: ClassVar[EventKind]  # the kind of its facts in the store, so it must never change


class Mark(Event, kw_only=True):
    """A moment that the job named by calling `triton_trace.mark`."""

    SPAN_KIND, STORED_AS = common.KIND_MARK, EventKind("mark")

    name: Annotated[str, FromAttribute(common.MARK_NAME)]
    time_us: int
    job: str | None
    rank: int | None
    process: str | None


class Drop(Event, kw_only=True):
    """A count of records that the tracer or the store could not keep, with the reason."""

    SPAN_KIND, STORED_AS = common.KIND_DROPPED, EventKind("drop")

    what: Annotated[str, FromAttribute(common.DROPPED_WHAT)] = "records"
    reason: Annotated[str, FromAttribute(common.DROPPED_REASON)] = "unknown"
    count: Annotated[int, FromAttribute(common.DROPPED_COUNT)] = 0
    job: str | None = None


EVENT_TYPES: tuple[type[Event], ...] = (Mark, Drop)
