"""The messages between the sidecar and the replay process. Each is one line of JSON.

Requests and replies go through the process's standard input and output. Events go to a file in the request's folder,
each before the step that it announces, so a compiler that aborts leaves its results and the name of its last step.
"""

import json
import os
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, get_args

# Files in a request's folder. A stage's output has the stage's name.
EVENTS = "events"
LOG = "log"  # all that the compiler printed on standard error
SOURCE = "replayed.source"
EDITED_TTIR = "edited.ttir"
JOB_CUBIN = "job.cubin"
JOB_MACHINE_CODE = "job.code"  # the instructions of JOB_CUBIN
SNAPSHOT = "operations.ttgir"  # the locations of the second lowering point into this file
LOCATED = "located."  # prefix of the outputs of the second lowering

ALLOCATION = "allocation"  # the step that decides the size of shared memory


class Request(NamedTuple):
    """Asks the replay process to compile one recipe, within these limits."""

    folder: str
    recipe: dict[str, Any]  # the fields of a Recipe
    files: dict[str, str] | None  # the job's tools and libraries, by role. None for a foreign recipe
    tools: dict[str, str]  # this machine's, by variable
    idle: bool
    cpu_seconds: float
    still_seconds: float
    memory_bytes: int
    # For a trial, which keeps no passes: the stage after which it stops, or ALLOCATION.
    last_step: str | None = None
    ttir_edits: Sequence[tuple[str, Sequence[Any]]] = ()  # for a trial: each `Edit`, with the fields of its `Site`


class Build(NamedTuple):
    """Identifies a build of Triton. The process's first reply names the one that it imported."""

    version: str
    digest: str

    def __str__(self) -> str:
        return f"Triton {self.version[:40]} (build {self.digest[:12]})"

    def describe_mismatch(self, found: "Build | str") -> str:
        """Say that a recipe needs this build. `found` is the build that is installed, or why there is none."""
        return f"needs {self}, and " + (f"this is {found}" if isinstance(found, Build) else found)


class ImportFailed(NamedTuple):
    error: str


class Exited(NamedTuple):
    code: int  # of the fork that compiled; negative for a signal
    cpu_seconds: float = 0


class LimitExceeded(NamedTuple):
    limit: Literal["time", "memory", "hang"]


class StageStarted(NamedTuple):
    name: str


class PipelineStarted(NamedTuple):
    ir_file: str | None  # None if the IR is the same as before


class PassStarted(NamedTuple):
    name: str
    options: str


class PassEnded(NamedTuple):
    duration_ns: int
    failed: bool
    ir_file: str | None


class AssemblerRan(NamedTuple):
    log: str


class SharedMemoryAllocated(NamedTuple):
    size_bytes: int


class StageEnded(NamedTuple):
    duration_ns: int


class ReplayEnded(NamedTuple):
    outcome: Literal["ok", "failed", "crashed", "gave_up"]
    message: str = ""
    error_type: str = "ReplayStopped"
    may_retry: bool = False  # replay gave up for a reason that may be temporary


class Unplayable(NamedTuple):
    """Says why this machine cannot or may not replay a recipe, which then stays pending."""

    reason: str  # continues "the recipe ..."


Reply = Build | ImportFailed | Exited | LimitExceeded
Event = (
    StageStarted
    | PipelineStarted
    | PassStarted
    | PassEnded
    | AssemblerRan
    | SharedMemoryAllocated
    | StageEnded
    | ReplayEnded
    | Unplayable
)
Message = Request | Reply | Event
_TYPES: dict[str, type[Message]] = {each.__name__: each for each in get_args(Message)}


def encode(message: Message) -> bytes:
    return json.dumps([type(message).__name__, *message]).encode() + b"\n"


def decode(line: bytes) -> Message:
    """Parse a line. Raises ValueError, TypeError or KeyError if it is not a message."""
    name, *fields = json.loads(line)
    return _TYPES[name](*fields)


class EventWriter:
    """Writes a replay's events and output files to its folder. An event's line starts with the size of the log."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._descriptor = os.open(self.path(EVENTS), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)

    def send(self, event: Event) -> None:
        line = b"%d %s" % (os.fstat(2).st_size, encode(event))
        if os.write(self._descriptor, line) < len(line):
            raise OSError("the disk is full")

    def write_file(self, name: str, content: str | bytes) -> str:
        """Write a file atomically, and return its name."""
        with open(self.path("partial"), "wb") as file:
            file.write(content if isinstance(content, bytes) else content.encode(errors="replace"))
        os.replace(self.path("partial"), self.path(name))
        return name

    def path(self, name: str) -> str:
        return os.path.join(self._folder, name)
