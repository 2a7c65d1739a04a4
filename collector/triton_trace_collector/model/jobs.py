"""Jobs, and the events in them that are not compiles."""

from typing import Annotated, ClassVar, Literal, NewType

import msgspec

from triton_trace_collector.base.attributes import FromAttribute
from triton_trace_proto.after_warm import Work
from triton_trace_proto.names import common, context
from triton_trace_proto.names import compiles as names

# An imported compile is alone in a job, whose name is the sender's, this separator and the compile's short id.
IMPORT_SEPARATOR = "@"
EventKind = NewType("EventKind", str)
SetupCause = Literal["no_compiler", "build_failed", "no_python_headers", "no_libcuda", "no_libhip", "cache", "no_gpu"]


class Job(msgspec.Struct):
    """A job's name, with totals over its compiles. It has none if they were refused, or the driver could not start."""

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
    attributes, and any field called `id`, `name`, `time_us`, `job`, `rank`, `process` or `labels` from the span and its
    resource.
    """

    SPAN_KIND: ClassVar[str]  # the span's `triton.kind`
    STORED_AS: ClassVar[EventKind]  # the kind of its facts in the store, so it must never change
    # For a rare event that is read across all jobs. It is not filed under its job, so that reading needs no scan.
    ACROSS_JOBS: ClassVar[bool] = False

    @classmethod
    def subject(cls, job: str | None) -> str:
        """Return what the store files this job's events of this type under."""
        return "" if cls.ACROSS_JOBS else job or ""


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


class SetupError(Event, kw_only=True):
    """An exception from Triton's driver as it started, or as it built a launcher."""

    SPAN_KIND, STORED_AS = common.KIND_SETUP_ERROR, EventKind("setup_error")
    ACROSS_JOBS = True

    type: Annotated[str, FromAttribute(names.ERROR_TYPE)] = "unknown"
    message: Annotated[str, FromAttribute(names.ERROR_MESSAGE)] = ""
    cause: Annotated[SetupCause | None, FromAttribute(names.ERROR_CAUSE)] = None
    diagnostics: Annotated[str, FromAttribute(names.ERROR_DIAGNOSTICS)] = ""  # what the C compiler printed
    file: Annotated[str | None, FromAttribute(names.ERROR_FILE)] = None
    line: Annotated[int | None, FromAttribute(names.ERROR_LINE)] = None
    time_us: int = 0
    job: str | None = None
    rank: int | None = None
    process: str | None = None


class GraphRecompile(Event, kw_only=True):
    """Says that a compile's kernel belongs to a graph that Dynamo made because its earlier graphs did not fit."""

    SPAN_KIND, STORED_AS = common.KIND_GRAPH_RECOMPILE, EventKind("graph_recompile")

    compile_id: Annotated[str, FromAttribute(common.COMPILE_ID)] = ""
    graph: Annotated[str, FromAttribute(names.TORCH_COMPILE_ID)] = "?"
    guards: Annotated[list[str], FromAttribute(names.TORCH_GUARDS)] = []  # as "0/0: the guard that failed"
    function: Annotated[str, FromAttribute(names.CALL_FUNCTION)] = "a function"
    file: Annotated[str | None, FromAttribute(names.CALL_FILE)] = None
    line: Annotated[int | None, FromAttribute(names.CALL_LINE)] = None


class HostModule(Event, kw_only=True):
    """A module that Triton built with the C compiler, or found in its cache: its driver's helper, or a launcher."""

    SPAN_KIND, STORED_AS = common.KIND_HOST_MODULE, EventKind("host_module")

    id: str
    cache_key: Annotated[str, FromAttribute(names.MODULE_CACHE_KEY)] = ""
    file: Annotated[str, FromAttribute(names.MODULE_FILE)] = ""
    time_us: int = 0


class Refusal(Event, kw_only=True):
    """Work after `mark("warm")` in whose place the job raised AfterWarmError. One event may stand for several."""

    SPAN_KIND, STORED_AS = context.KIND_REFUSAL, EventKind("refusal")

    work: Annotated[Work, FromAttribute(context.REFUSED_WORK)] = "compile"
    kernel: Annotated[str, FromAttribute(common.KERNEL_NAME)] = "a kernel"  # for a graph, its function
    cause: Annotated[str, FromAttribute(context.REFUSED_CAUSE)] = "of something that was not recorded"
    culprit: Annotated[str | None, FromAttribute(context.REFUSED_NAME)] = None  # an argument or option
    count: Annotated[int, FromAttribute(context.REFUSED_COUNT)] = 1
    file: Annotated[str | None, FromAttribute(names.CALL_FILE)] = None
    line: Annotated[int | None, FromAttribute(names.CALL_LINE)] = None
    request_trace_id: Annotated[str | None, FromAttribute(context.REQUEST_TRACE_ID)] = None
    labels: dict[str, str] = {}
    time_us: int = 0
    job: str | None = None
    rank: int | None = None


class Cell(Event, kw_only=True):
    """Names the notebook cell that a source file stands for."""

    SPAN_KIND, STORED_AS = common.KIND_CELL, EventKind("cell")
    ACROSS_JOBS = True

    file: Annotated[str, FromAttribute(names.CALL_FILE)] = ""
    name: str  # as the notebook spells it: "Cell In[3]"
    time_us: int = 0
    job: str | None = None


EVENT_TYPES: tuple[type[Event], ...] = (Mark, Cell, Drop, SetupError, HostModule, Refusal, GraphRecompile)
