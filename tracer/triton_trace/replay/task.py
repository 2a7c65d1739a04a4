"""A recipe or a trial that waits for replay, with what is known about the compile that brought it."""

from typing import Any

import msgspec

from triton_trace_proto.trials.records import Trial

# Urgencies, highest first: a failed compile, a kernel that the job runs, the rest, a config that autotuning rejected.
# Trials come after them all, from TRIAL on.
FAILURE, RUNS, OTHER, AUTOTUNE_LOSER, TRIAL = range(5)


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
    job: str = ""  # whose budget pays for the recipe's trials
    trial: Trial | None = None  # to compile in place of the recipe itself

    @property
    def id(self) -> str:
        return self.recipe_id if self.trial is None else self.trial.id(self.recipe_id)

    @property
    def owners(self) -> set[str]:
        return {origin.owner for origin in self.origins}

    @property
    def origins(self) -> list[Origin]:
        return [self.origin, *self.later_origins] if self.origin else self.later_origins
