"""A recipe that waits for replay, with what is known about the compile that brought it."""

from typing import Any

import msgspec

# Urgencies, highest first: a failed compile, a kernel that the job runs, the rest, a config that autotuning rejected.
FAILURE, RUNS, OTHER, AUTOTUNE_LOSER = range(4)


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """Names the Python, Triton and tools that a job compiled with. Trusted only from this user on this host."""

    python: str
    triton_path: str  # the folder that holds the `triton` package
    variables: dict[str, str] | None = None  # those that this Python needs to start. None if they were not recorded
    # The made-up job name that a process shares with its descendants, whatever job they are recorded under.
    owner: str = ""
    tools: dict[str, str] = {}  # by variable, such as TRITON_PTXAS_PATH
    libraries: dict[str, str] = {}  # by name, as in the option extern_libs


class Task(msgspec.Struct, kw_only=True):
    recipe_id: str
    compile_id: str
    kernel: str
    paths: list[str] = []
    urgency: int = OTHER
    window: tuple[int, int] = (0, 0)  # the compile's start and end, in ns
    stage_windows: dict[str, tuple[int, int]] = {}
    resource: dict[str, Any] = {}
    origin: Origin | None = None  # None for a foreign recipe
    later_origins: list[Origin] = []  # of other jobs that brought the recipe while it waited
    attempts: int = 0

    @property
    def origins(self) -> list[Origin]:
        return [self.origin, *self.later_origins] if self.origin else self.later_origins
