"""A recipe, and what replaying it found.

Both are JSON rather than protobuf: a recipe's id is the digest of its bytes, and protobuf has no canonical encoding.
"""

from typing import Any, ClassVar, Literal

import msgspec

from triton_trace_proto.resources import Resources


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    """All that decides a compile after the front end. It names no path, so equal compiles anywhere share one."""

    FORMAT: ClassVar[int] = 1

    format: int = FORMAT
    source: str  # digest of the portable text of the first IR
    source_stage: str  # "source" for the front end's IR, else the stage of the IR file that was compiled
    language: Literal["triton", "gluon"]
    backend: str
    arch: int | str
    warp_size: int
    options: dict[str, Any]
    env: dict[str, str]
    triton_version: str
    triton_build: str
    files: dict[str, str] = {}  # tools and libraries, by role, as digests

    def encode(self) -> bytes:
        return msgspec.json.encode(self, order="sorted")


class PassResult(msgspec.Struct, frozen=True, kw_only=True):
    name: str  # as in an MLIR pipeline
    stage: str
    options: str = ""
    duration_ms: float
    changed: bool
    ir: str | None  # digest of the text after the pass, a member of the pack; None for the pass that failed
    size: int = 0


class StageResult(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    duration_ms: float


class ReplayError(msgspec.Struct, frozen=True, kw_only=True):
    type: str  # an exception's class, or a signal's name
    message: str
    stage: str | None = None
    pass_name: str | None = None  # None outside the MLIR passes
    diagnostics: str = ""
    file: str | None = None
    line: int | None = None


class ReplayResult(Resources, msgspec.Struct, frozen=True, kw_only=True):
    """What replaying a recipe found: the passes, the error if any, and the resources of the code.

    Paths in its texts are those of `paths`; `portable.relocate` moves them to another compile's.
    """

    # failed, crashed: the compiler did. gave_up: replay itself could not finish, and `error` says why.
    outcome: Literal["ok", "failed", "crashed", "gave_up"]
    timing: Literal["cpu", "wall"] = "cpu"
    compile_id: str | None = None  # the compile that was replayed
    paths: list[str] = []
    input_ir: str | None = None  # digest of the text before the first pass, a member of the pack
    passes: list[PassResult] = []  # a pass's index is its place here
    stages: list[StageResult] = []
    pack: str | None = None
    code_fingerprint: str | None = None
    error: ReplayError | None = None
    may_retry: bool = False  # it gave up for a reason that may be temporary, such as a lack of memory
    extras: dict[str, str] = {}  # further attachments by role, such as "log", "machine" and "lines"
    cpu_ms: float = 0  # of the replay process and its children
    # JSON: the trials that the code's symptoms call for. As text, so that a newer kind of trial spoils no result.
    proposed_trials: str = ""
