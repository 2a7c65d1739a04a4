"""A compile, as a row of a list and in full."""

from typing import Annotated, Any, Literal, TypeVar

import msgspec

from triton_trace_collector.base.attributes import FromAttribute
from triton_trace_collector.model.cache import CacheEntry, Override
from triton_trace_collector.model.failures import LaunchError, Ptxas
from triton_trace_collector.model.gpu_events import GpuEvent, GpuRole
from triton_trace_collector.model.jobs import GraphRecompile
from triton_trace_collector.model.launches import Launch, LaunchSizes, LaunchTimes, Reading, Slowdown
from triton_trace_collector.model.reasons import Reason
from triton_trace_proto.code_line import CodeLine as CodeLine
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.recompile_tasks import Role
from triton_trace_proto.resources import Resources

Status = Literal["ok", "failed", "crashed", "running", "lost"]
PassesState = Literal["verified", "diverged", "unverified", "inline", "pending", "failed", "off"]


class Brief(msgspec.Struct, kw_only=True, gc=False):
    """The fields of a compile that a job's page sums, draws and sorts by. They are far quicker to read than the rest.

    The store also keeps a row's fields by position, so a new one goes at the end of `Compile`, with a default.
    """

    id: str
    kernel: str
    status: Status
    cache: Literal["miss", "hit"] | None  # None for an interpreted launch, and until it is known
    target: str | None
    rank: int | None
    start_us: int  # microseconds since 1970, which JavaScript can hold exactly
    duration_ms: float  # so far, while it runs
    launches: int | None
    launches_complete: bool | None
    passes_state: PassesState
    frontend: str | None = None
    rejected: bool = False  # it failed, and its autotuner went on without it: no alarm
    registers: int | None = None
    spill_store_bytes: int | None = None
    shared_bytes: int | None = None
    gpu_median_us: float | None = None  # from the best kind of reading; None when nothing was timed
    gpu_total_ms: float | None = None  # an estimate from those readings
    gpu_reading: Reading | None = None
    gpu_role: GpuRole | None = None  # in a GPU fault or hang. Queries fill it in; it is not stored.
    heard_us: int | None = None  # while it is open: its last heartbeat, by the receiver's clock


class Compile(Brief, kw_only=True):
    """A compile as one row of a list. It is small, so that a job of 100,000 compiles is cheap to list."""

    trace_id: str
    hash: str | None
    job: str | None
    host: str | None = None
    process: str | None = None
    stage: str | None = None  # where it runs, or where it failed
    recipe: str | None = None
    instructions: str | None = None  # equal for compiles that made identical code
    triton_version: str | None = None
    autotune: str | None = None  # the autotuning that asked for it
    warnings: int = 0  # how many the compiler and the assembler printed
    benchmark_launches: int = 0
    failed_launches: int = 0  # those that raised, which `launches` does not count
    replay_state: PassesState | None = None  # beside inline passes: the state that replay alone would give
    imported: bool = False  # it came from a bundle, so all of it is its sender's word
    launch_size: int | None = None  # of its largest launch: the programs times the largest integer argument
    slowdown: Slowdown | None = None  # the latest
    labels: dict[str, str] = {}
    constexprs: dict[str, Any] = {}
    options: dict[str, Any] = {}  # those that tell configs apart; `CompileDetail.inputs.options` has all
    request_trace_id: str | None = None  # of the OpenTelemetry span that the application had open
    after_warm: bool = False  # its process, or the one that it was forked from, had called mark("warm")
    recompiled_from: str | None = None  # if `recompile` made it: the id of the original
    recompile_role: Role | None = None  # and what became of that one in its job


B = TypeVar("B", bound=Brief)


def is_alarm(row: Brief) -> bool:
    """Return whether the compile failed or crashed, unless it was only a config that the autotuner rejected."""
    return row.status in ("failed", "crashed") and not row.rejected


def is_from_own_job(row: Compile) -> bool:
    """Return False for a compile that was imported, or that `recompile` made: no job of the user's waited for it."""
    return not (row.imported or row.recompiled_from)


def replay_state_of(row: Compile) -> PassesState:
    """Return the state of the compile's replay, even if its passes were recorded inline."""
    return row.replay_state or row.passes_state


class Argument(msgspec.Struct, kw_only=True, gc=False):
    """A kernel's argument as it was compiled: its type and specializations, or a constexpr's value."""

    name: str
    type: str  # Triton's: *fp16, i32, constexpr
    value: str | None = None  # a constexpr's repr
    keyed_as: str | None = None  # its text in Triton's cache key, where that says more, such as an address
    attributes: dict[str, Any] = {}  # {"tt.divisibility": 16}
    declared_constexpr: bool = False  # false for an integer that became a constexpr by being 1
    do_not_specialize: str | None = None  # "value", or "alignment" for do_not_specialize_on_alignment


class SourceFunction(msgspec.Struct, kw_only=True, gc=False):
    """A kernel's or a callee's Python function: where it is defined, and the digest of its text."""

    name: str
    file: str
    line: int  # of its `def`, where its text starts
    digest: str


class Inputs(msgspec.Struct, kw_only=True, gc=False):
    """All that went into a compile. Analyses can read these for a whole job at once, with `Reader.inputs`."""

    arguments: Annotated[list[Argument], FromAttribute(names.ARGUMENTS)] = []
    options: dict[str, Any] = {}
    environment: dict[str, str] = {}
    # those of `environment` that are part of Triton's cache key
    cache_variables: Annotated[list[str], FromAttribute(names.ENV_KEYED)] = []
    # the kernel first, then its callees
    functions: Annotated[list[SourceFunction], FromAttribute(names.SOURCE_FUNCTIONS)] = []
    globals: Annotated[dict[str, str], FromAttribute(names.SOURCE_GLOBALS)] = {}
    first_line: Annotated[int | None, FromAttribute(names.SOURCE_FIRST_LINE)] = None
    triton_build: str | None = None
    toolchain: Annotated[str | None, FromAttribute(names.TOOLCHAIN)] = None
    cache_dir: str | None = None
    cache_forced: Annotated[bool, FromAttribute(names.CACHE_FORCED)] = False
    cache_entry: Annotated[CacheEntry | None, FromAttribute(names.CACHE_ENTRY)] = None  # None: not recorded
    override: Annotated[Override | None, FromAttribute(names.OVERRIDE)] = None
    # for each of `functions`: the values that it reads and that Triton's cache key leaves out, by dotted name
    unkeyed: Annotated[list[dict[str, str]], FromAttribute(names.SOURCE_UNKEYED)] = []
    # tells apart the keys under which launches keep one kernel in memory
    specialization_id: Annotated[str | None, FromAttribute(names.SPECIALIZATION_ID)] = None
    # another @triton.jit object of the process asked for the same hash before
    redefined: Annotated[bool, FromAttribute(names.SOURCE_REDEFINED)] = False


class Stage(msgspec.Struct, kw_only=True):
    """One stage of a compile. `ir` is the digest of its output."""

    name: str
    duration_ms: float | None  # None on a cache hit
    ir: str | None  # None for the stage that failed
    size: int | None = None


class Pass(msgspec.Struct, kw_only=True):
    """One MLIR pass of a compile. `ir` is the digest of the IR after it."""

    index: int
    name: str
    stage: str
    duration_ms: float
    changed: bool
    ir: str | None  # None for the pass that failed
    size: int = 0
    options: str = ""


class Error(msgspec.Struct, kw_only=True):
    """Why a compile or its load failed, and where."""

    type: str
    message: str
    stage: str | None = None
    pass_name: str | None = msgspec.field(default=None, name="pass")
    diagnostics: Annotated[str | None, FromAttribute(names.ERROR_DIAGNOSTICS)] = None
    file: Annotated[str | None, FromAttribute(names.ERROR_FILE)] = None
    line: Annotated[int | None, FromAttribute(names.ERROR_LINE)] = None
    last_ir: str | None = None  # digest of the last good IR
    resource: Annotated[str | None, FromAttribute(names.RESOURCE_NAME)] = None  # with the next two, for OutOfResources
    required: Annotated[int | None, FromAttribute(names.RESOURCE_REQUIRED)] = None
    limit: Annotated[int | None, FromAttribute(names.RESOURCE_LIMIT)] = None
    advice: str | None = None  # `show` fills it in where the cause is known


class TorchOrigin(msgspec.Struct, kw_only=True):
    """Where torch.compile got a kernel from: the graph, and the lines of the model."""

    compile_id: Annotated[str | None, FromAttribute(names.TORCH_COMPILE_ID)] = None
    direction: Annotated[str | None, FromAttribute(names.TORCH_DIRECTION)] = None
    model_lines: Annotated[list[CodeLine], FromAttribute(names.MODEL_LINES)] = []
    recompile: GraphRecompile | None = None


class CompileDetail(Compile, kw_only=True):
    """All that is known about one compile. `FromAttribute` fields come from its span or that span's resource."""

    stages: list[Stage] = []
    passes: list[Pass] = []
    error: Error | None = None
    resources: Resources = msgspec.field(default_factory=Resources)
    reasons: list[Reason] = []
    inputs: Inputs = msgspec.field(default_factory=Inputs)
    signature: Annotated[str | None, FromAttribute(names.SIGNATURE)] = None
    # its name in the binary, where that is not `kernel`
    symbol: Annotated[str | None, FromAttribute(names.SYMBOL)] = None
    call_site: CodeLine | None = None
    command: Annotated[list[str], FromAttribute(common.COMMAND)] = []
    versions: dict[str, str] = {}
    gpu: Annotated[str | None, FromAttribute(common.GPU)] = None
    gpu_peak_bytes_per_second: Annotated[int | None, FromAttribute(common.GPU_PEAK_BYTES_PER_SECOND)] = None
    gpu_l2_bytes: Annotated[int | None, FromAttribute(common.GPU_L2_BYTES)] = None
    paths: Annotated[list[str], FromAttribute(names.PATHS)] = []
    overridden: Annotated[list[str], FromAttribute(names.OVERRIDDEN)] = []
    variant_key: Annotated[str | None, FromAttribute(names.VARIANT_KEY)] = None  # only where passes may be left out
    passes_input: str | None = None  # digest of the IR before the first pass
    passes_timing: Literal["cpu", "wall"] | None = None
    passes_note: str | None = None  # why the passes are not verified, in words
    missing_ir: list[str] = []  # the stages whose IR this store does not have, and "passes" for that of the passes
    ptxas: Annotated[Ptxas | None, FromAttribute(names.PTXAS)] = None
    launch_errors: list[LaunchError] = []
    first_launches: list[Launch] = []
    largest_launches: list[LaunchSizes] = []
    launch_times: LaunchTimes | None = None
    torch: TorchOrigin | None = None
    gpu_events: list[GpuEvent] = []  # those that it has a role in, the gravest first


def stage_digest(detail: CompileDetail, *stages: str) -> str | None:
    """Return the digest of the output of the first of the compile's stages that has one of these names."""
    return next((stage.ir for stage in detail.stages if stage.name in stages), None)


class PendingRecipe(msgspec.Struct, kw_only=True):
    """A recipe that waits for replay, with the facts of one of its compiles."""

    recipe_id: str
    compile_id: str
    kernel: str
    paths: list[str]
    triton_version: str
    triton_build: str
    job: str = ""
    used: bool = True  # false for a config that an autotuner only tried
