"""The types of journal record. Hooks write them, and the sidecar's converter reads them.

A record is stored as a JSON object with these field names, so renaming a field changes the journal's format. `t` is a
time from clock.now_ns(). Large contents follow the JSON as blobs. gpu_records.py has the types for GPU faults.
"""

from __future__ import annotations

import types
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from triton_trace.journal import Attributes, Span

if TYPE_CHECKING:
    from typing_extensions import dataclass_transform

    @dataclass_transform(kw_only_default=True)
    class Fields: ...

else:

    class Fields(types.SimpleNamespace):
        """A keyword-only dataclass to the type checker. Defining real dataclasses would slow the first compile."""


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


def to_fields(record: Record) -> dict[str, object]:
    """Returns the JSON object that stores a record."""
    return {"type": record.TYPE, **vars(record)}
