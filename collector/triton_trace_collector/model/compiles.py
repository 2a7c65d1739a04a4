"""A compile, as a row of a list and in full."""

from typing import Any, Literal

import msgspec

from triton_trace_collector.model.launches import Launch, LaunchTimes, Reading

Status = Literal["ok", "failed", "crashed", "running", "lost"]
PassesState = Literal["verified", "diverged", "unverified", "inline", "pending", "failed", "off"]


class Compile(msgspec.Struct, kw_only=True, gc=False):
    """Flat, so that a job of 100,000 is cheap to list."""

    id: str
    trace_id: str
    kernel: str
    hash: str | None
    status: Status
    cache: Literal["miss", "hit"] | None  # None for an interpreted launch, and until it is known
    target: str | None
    job: str | None
    rank: int | None
    duration_ms: float  # so far, while it runs
    launches: int | None
    launches_complete: bool | None
    passes_state: PassesState
    start_us: int  # microseconds since 1970, which JavaScript can hold exactly
    host: str | None = None
    process: str | None = None
    frontend: str | None = None
    stage: str | None = None  # where it runs, or where it failed
    recipe: str | None = None
    instructions: str | None = None  # equal for compiles that made identical code
    triton_version: str | None = None
    autotune: str | None = None  # the autotuning that asked for it
    rejected: bool = False  # it failed, and its autotuner went on without it: no alarm
    registers: int | None = None
    spill_store_bytes: int | None = None
    shared_bytes: int | None = None
    warnings: int = 0  # how many the compiler and the assembler printed
    benchmark_launches: int = 0
    gpu_median_us: float | None = None  # from the best kind of reading; None when nothing was timed
    gpu_total_ms: float | None = None  # an estimate: the mean of those readings times `launches`
    gpu_reading: Reading | None = None
    heard_us: int | None = None  # while it is open: its last heartbeat, by the receiver's clock
    replay_state: PassesState | None = None  # beside inline passes: the state that replay alone would give
    imported: bool = False  # it came from a bundle, so all of it is its sender's word


def is_alarm(row: Compile) -> bool:
    return row.status in ("failed", "crashed") and not row.rejected


class Argument(msgspec.Struct, kw_only=True, gc=False):
    name: str
    type: str  # Triton's: *fp16, i32, constexpr
    value: str | None = None  # a constexpr's repr
    keyed_as: str | None = None  # its text in Triton's cache key, where that says more, such as an address
    attributes: dict[str, Any] = {}  # {"tt.divisibility": 16}
    declared_constexpr: bool = False  # false for an integer that became a constexpr by being 1


class SourceFunction(msgspec.Struct, kw_only=True, gc=False):
    name: str
    file: str
    line: int  # of its `def`, where its text starts
    digest: str


class Inputs(msgspec.Struct, kw_only=True, gc=False):
    """All that went into a compile."""

    arguments: list[Argument] = []
    options: dict[str, Any] = {}
    environment: dict[str, str] = {}
    cache_variables: list[str] = []  # those of `environment` that are part of Triton's cache key
    functions: list[SourceFunction] = []  # the kernel first, then its callees
    globals: dict[str, str] = {}
    first_line: int | None = None
    triton_build: str | None = None
    toolchain: str | None = None
    cache_dir: str | None = None
    cache_forced: bool = False


class Stage(msgspec.Struct, kw_only=True):
    name: str
    duration_ms: float | None  # None on a cache hit
    ir: str | None  # None for the stage that failed
    size: int | None = None


class Pass(msgspec.Struct, kw_only=True):
    index: int
    name: str
    stage: str
    duration_ms: float
    changed: bool
    ir: str | None  # None for the pass that failed
    size: int = 0
    options: str = ""


class Error(msgspec.Struct, kw_only=True):
    type: str
    message: str
    stage: str | None = None
    pass_name: str | None = msgspec.field(default=None, name="pass")
    diagnostics: str | None = None
    file: str | None = None
    line: int | None = None
    last_ir: str | None = None  # digest of the last good IR
    resource: str | None = None  # with the next two, for OutOfResources
    required: int | None = None
    limit: int | None = None


class Resources(msgspec.Struct, kw_only=True):
    registers: int | None = None
    spill_store_bytes: int | None = None
    spill_load_bytes: int | None = None
    shared_bytes: int | None = None
    warnings: list[str] = []


class Reason(msgspec.Struct, kw_only=True):
    kind: Literal[
        "first", "dtype", "specialization", "constexpr", "option", "source", "environment", "version", "target", "cache"
    ]
    name: str | None = None
    before: str | None = None
    after: str | None = None
    advice: str | None = None


class CodeLine(msgspec.Struct, kw_only=True):
    file: str
    line: int
    function: str | None = None
    text: str | None = None


class TorchOrigin(msgspec.Struct, kw_only=True):
    compile_id: str | None = None
    direction: str | None = None
    model_lines: list[CodeLine] = []


class CompileDetail(Compile, kw_only=True):
    stages: list[Stage] = []
    passes: list[Pass] = []
    error: Error | None = None
    resources: Resources = msgspec.field(default_factory=Resources)
    reasons: list[Reason] = []
    inputs: Inputs = msgspec.field(default_factory=Inputs)
    signature: str | None = None
    symbol: str | None = None  # its name in the binary, where that is not `kernel`
    call_site: CodeLine | None = None
    command: list[str] = []
    versions: dict[str, str] = {}
    gpu: str | None = None
    paths: list[str] = []
    overridden: list[str] = []
    passes_input: str | None = None  # digest of the IR before the first pass
    passes_timing: Literal["cpu", "wall"] | None = None
    passes_note: str | None = None  # why the passes are not verified, in words
    missing_ir: list[str] = []  # the stages whose IR this store does not have, and "passes" for that of the passes
    first_launches: list[Launch] = []
    launch_times: LaunchTimes | None = None
    torch: TorchOrigin | None = None


class PendingRecipe(msgspec.Struct, kw_only=True):
    """A recipe that waits for replay, with the facts of one of its compiles."""

    recipe_id: str
    compile_id: str
    kernel: str
    paths: list[str]
    triton_version: str
    triton_build: str
