"""The result of `bisect`."""

from typing import Literal

import msgspec

from triton_trace_collector.model.texts import Diff

# not_compiled: with passes left out, a kernel did not compile or load, so the check says nothing about them.
RunResult = Literal["passed", "failed", "not_compiled"]
Outcome = Literal[
    "found",
    "no_pass",  # the check also fails without the optional passes
    # In the other cases bisect cannot tell.
    "check_passes",
    "flaky",
    "not_examined",  # the command has no kernel, or a kernel, whose passes can be left out
    "not_compiled",
]


class BisectRun(msgspec.Struct, kw_only=True):
    """One run of the command."""

    left_out: str  # which passes, in words
    result: RunResult
    exit_code: int | None  # negative for a signal; None if it was stopped at the timeout
    seconds: float


class Bisection(msgspec.Struct, kw_only=True):
    """The pass that makes a check fail, or why none is named."""

    outcome: Outcome
    summary: str
    runs: int
    kernel: str | None = None
    pass_name: str | None = msgspec.field(default=None, name="pass")
    pass_index: int | None = None
    compile_id: str | None = None  # of the first run, which has all passes
    diff: Diff | None = None  # what the pass did; None if it failed
    bundle: str | None = None  # the path of the compile's bundle
    job: str  # the first run's
    kept: list[str] = []  # optional passes that a kernel needs to compile, and that were therefore not tested
    history: list[BisectRun] = []
    output: str = ""  # the end of what the first run printed
