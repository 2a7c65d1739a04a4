"""What `preload` returns."""

from typing import Literal, NamedTuple

Cause = Literal[
    "not_warmed",  # the cache has no list for the job, or `warm` left this out, or the entry is gone
    "untrusted",
    "not_found",  # the kernel or autotuner is not defined in this process
    "changed",  # its source, a value that it reads, its options, its configs, the environment or Triton
    "other_gpu",
    "no_gpu",  # the choice was made without a GPU
    "torch_compile",
    "not_recorded",  # its key in memory is not known
    "failed",
]


class NotPreloaded(NamedTuple):
    """A kernel or an autotuning choice that `preload` left out. `kernel` is None if that holds for the whole job."""

    kernel: str | None
    cause: Cause
    reason: str


class LeftOutError(Exception):
    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause: Cause = cause
