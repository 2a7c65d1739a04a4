"""Jobs that `demo` and `doctor` trace. They run in a process of their own, which alone imports Triton."""

import msgspec

PROBE_LAUNCHES = 3


class ProgramResult(msgspec.Struct):
    """What a program reports to the command that started it."""

    device: str = ""  # a sentence about where the kernels ran
    warning: str | None = None  # the warning that the tracer printed
    setup_error: str | None = None  # why Triton's driver cannot build its helper, and what to do
    error: str | None = None  # the exception that ended the program
