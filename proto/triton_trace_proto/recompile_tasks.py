"""The messages between `recompile` and its workers. Standard library only, since a worker may have nothing but Triton.

A worker reads pickled requests on stdin, and answers each with one line of JSON. Python code in a request is written
by the collector's bundle/script/.
"""

from dataclasses import dataclass, field
from typing import Any, Literal

FUNCTIONS = "_functions"  # the name under which a task's code finds its @triton.jit functions, by index

Role = Literal["used", "lost", "rejected"]
"""What became of the original compile: `lost` and `rejected` are configs that no autotuning chose."""


@dataclass
class FunctionModule:
    """One recorded function, and the statements that define its globals."""

    name: str
    qualname: str
    file: str
    first_line: int  # of its first decorator, which is part of Triton's cache key
    line: int
    text: str
    decorator: str
    noinline: bool
    statements: list[str]


@dataclass
class Source:
    """A kernel as Python."""

    preamble: str  # runs first in each function's module
    modules: list[FunctionModule]
    expression: str  # makes Triton's ASTSource
    symbol: str | None = None
    is_launch: bool = False  # the JIT made the original, so it should pack this one's attributes too


@dataclass
class IrFile:
    stage: str
    text: str


@dataclass
class Task:
    """One compile. With both `source` and `ir`, the IR replaces that stage's output."""

    kernel: str
    target: str
    source: Source | None
    ir: IrFile | None = None
    options: dict[str, Any] = field(default_factory=dict)
    # Options that may be defaults. They are passed on only if they are not the default for `original_target`.
    possible_defaults: dict[str, Any] = field(default_factory=dict)
    original_target: str | None = None
    variables: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    """A task, with what the new compile's span says about its origin."""

    task: Task
    original_id: str
    role: Role
    attributes: dict[str, Any]
    timeout: float


@dataclass
class Answer:
    """Says that a task has ended. How it ended is in the new job, unless it never reached the compiler."""

    not_rebuilt: str | None = None  # the reason
    dropped_options: list[str] = field(default_factory=list)  # those that the backend does not have
    timed_out: bool = False


@dataclass
class Probe:
    """Asks what a worker's Triton makes of the requested changes, before anything is recorded."""

    targets: list[str]
    options: dict[str, Any]
    ir: IrFile | None
    lists_passes: bool


@dataclass
class ProbeAnswer:
    problem: str | None = None
    triton_version: str = ""
    options: list[str] = field(default_factory=list)  # of any of the targets
    passes: list[str] = field(default_factory=list)  # those that a small kernel goes through
