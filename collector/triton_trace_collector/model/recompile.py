"""The result of `recompile`."""

from typing import Literal

import msgspec

from triton_trace_collector.model.compiles import Error
from triton_trace_proto.recompile_tasks import Role

Outcome = Literal["ok", "failed", "crashed", "rejected", "not_rebuilt"]
"""`rejected` is a config that no autotuning chose, and that failed in a way which an autotuner skips."""


class RecompiledKernel(msgspec.Struct, kw_only=True):
    """What became of one variant."""

    kernel: str
    original: str  # the id of the recorded compile
    role: Role
    status: Outcome
    id: str | None = None  # of the new compile
    target: str | None = None
    error: Error | None = None
    reason: str | None = None  # why it could not be rebuilt
    notes: list[str] = []  # what was assumed or left out


class Recompilation(msgspec.Struct, kw_only=True):
    """The new job, with each distinct variant of the original."""

    job: str
    original_job: str | None
    triton_version: str
    ok: bool  # no kernel failed, crashed or could not be rebuilt
    kernels: list[RecompiledKernel]
    notes: list[str] = []
