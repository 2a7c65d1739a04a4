"""The types of journal record. Hooks write them, and the sidecar's converter reads them.

A record is stored as a JSON object with these field names, so renaming a field changes the journal's format. `t` is a
time from clock.now_ns(). Large contents follow the JSON as blobs.
"""

from __future__ import annotations

import types
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict

from triton_trace.journal import Attributes, Span

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class Fields: ...

else:

    class Fields(types.SimpleNamespace):
        """A keyword-only dataclass to the type checker. Defining real dataclasses would add a tenth to enable()."""


class Record(Fields):
    """The base of all records. A field that is left at its default is not stored."""

    TYPE: ClassVar[str]


class Limits(Fields):
    """The job's settings that the sidecar applies."""

    max_disk: int
    inline_ir: int = 0


class PythonOrigin(Fields):
    """The job's Python and Triton installation, which replay starts again."""

    python: str
    triton_path: str
    variables: dict[str, str]
    owner: str


class Process(Record):
    """Describes the process that wrote the following records. Every segment starts with one."""

    TYPE = "process"
    resource: Attributes
    settings: Limits
    origin: PythonOrigin
    stamp: str = ""  # see format.py


class Spans(Record):
    """Finished spans that are sent as they are. The blobs are their attachments."""

    TYPE = "spans"
    spans: Sequence[Span]
    draft: bool  # a draft is sent only if the process dies before it writes a span with the same id


class KernelUsed(Record):
    """The job has launched this compile's kernel, so its replay should come sooner."""

    TYPE = "use"
    id: str


class CompileRecord(Record):
    """The base of the records that a compile writes from its beginning to its end."""

    id: str


class CompileBegin(CompileRecord):
    """A compile begins. The blobs are the source texts of its Python functions."""

    TYPE = "begin"
    t: int
    attributes: Attributes
    links: list[tuple[str, str]]


class RecipeInputs(Fields):
    """Everything besides the source that replay needs to repeat a compile."""

    source_stage: str
    language: Literal["triton", "gluon"]
    target: dict[str, Any]  # the arguments of Triton's GPUTarget
    options: dict[str, Any]
    env: dict[str, str]
    tools: dict[str, str]
    cwd: str = ""  # tools and libraries may have relative paths


class CompileFacts(CompileRecord):
    """Adds the attributes that are known once Triton has computed the cache key."""

    TYPE = "facts"
    attributes: Attributes
    recipe: RecipeInputs


class StageBegin(CompileRecord):
    """A stage begins, which ends the one before it."""

    TYPE = "stage"
    t: int
    name: str


class StageOutput(CompileRecord):
    """The blobs are the IR or binary of each of `stages`."""

    TYPE = "output"
    t: int
    stages: list[str]


class InlinePass(CompileRecord):
    """A pass ran under PASSES=inline. The blob is the IR after it: empty if unchanged, and absent if the pass failed.

    Without a name, the blob is the IR before a pipeline's first pass.
    """

    TYPE = "pass"
    name: str | None = None
    options: str = ""
    ns: int = 0


class CompileEnd(CompileRecord):
    """A compile has succeeded or failed."""

    TYPE = "end"
    t: int
    attributes: Attributes


class CallSiteFields(TypedDict):
    file: str
    line: int
    function: str


class RecentLaunch(TypedDict):
    """The grid and integers are this launch's own. `call_sites` and `sample` come from other launches of its kernel."""

    compile_id: str
    kernel: str
    stream: int
    in_graph: bool
    grid: Sequence[int | None]  # None where the job passed a tensor
    integers: dict[str, int | None]
    call_sites: list[CallSiteFields]
    sample: dict[str, Any] | None  # grid and arguments, as in a launch span


class GpuEventRecord(Record):
    """The base of the records that list the latest launches."""

    id: str
    t: int
    launches: list[RecentLaunch]  # distinct ones, the latest first
    order: list[int]  # indices into `launches`, the oldest first
    finished: int  # so many at the start of `order` are known to have finished


class DriverError(TypedDict):
    code: int
    name: str
    message: str


class GpuFault(GpuEventRecord):
    """The GPU has faulted. A process writes at most one."""

    TYPE = "gpu_fault"
    error: DriverError
    device: int | None
    seen_at: CallSiteFields | None  # the job's line that got the exception, unless the tracer noticed first


class GpuHang(GpuEventRecord):
    """Work that was queued on `streams` before `t` is unfinished `seconds` later. It replaces one with the same id."""

    TYPE = "gpu_hang"
    seconds: float
    ended: bool  # the work finished after all, so `streams` is empty
    streams: list[int]


_COMPILE_RECORDS = (CompileBegin, CompileFacts, StageBegin, StageOutput, InlinePass, CompileEnd)
_TYPES: dict[str, Callable[..., Record]] = {
    each.TYPE: each for each in (Process, Spans, KernelUsed, GpuFault, GpuHang, *_COMPILE_RECORDS)
}
_NESTED_FIELDS: dict[str, Callable[[Any], object]] = {
    "settings": lambda fields: Limits(**fields),
    "origin": lambda fields: PythonOrigin(**fields),
    "recipe": lambda fields: RecipeInputs(**fields),
    "spans": lambda rows: [Span(*row) for row in rows],
}


def to_fields(record: Record) -> dict[str, object]:
    """Returns the JSON object that stores a record."""
    return {"type": record.TYPE, **vars(record)}


def from_fields(fields: Mapping[str, Any]) -> Record | None:
    """Returns the record that a JSON object stores, or None if its type was added by a later release."""
    if fields["type"] not in _TYPES:
        return None
    nested = {name: decode(fields[name]) for name, decode in _NESTED_FIELDS.items() if name in fields}
    return _TYPES[fields["type"]](**{**fields, **nested})
