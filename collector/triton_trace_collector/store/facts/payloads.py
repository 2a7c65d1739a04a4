"""The data of each kind of fact. It is part of the stored format: add fields only at the end, with a default.

kind      subject            slot                data
compile   compile            (a part's own)      a Part
inputs    compile                                Inputs, as JSON
outcome   recipe, trial, autotune                Replayed, Tuned
label     NAME=VALUE         start and compile   nothing: that compile has the label
refusing                     job                 its latest Refusal, by which a job with no compile is found
received  job                                    nothing: its version is when the job's last spans came, in ms
user      recipe, autotune   compile             nothing: that compile's row depends on the subject's outcome
result    recipe, compile                        ReplayResult, as JSON
trial     recipe             trial               TrialResult, as JSON
trial     `waiting`          trial               WaitingTrial, as JSON, or nothing once it has a result
origin    kernel hash                            the model's lines, as JSON
origin    imported compile                       the same, for that compile only
window    compile            span                LaunchWindow, as JSON, from a summary that came as a span
launches  process            (launch_records.py)  LaunchRecord, as compressed JSON
autotune  job, `tuning:` + id  chunk             a TuningPart, as JSON
autotune  `compile:` + id    autotune            nothing: the compile was one of that autotuning's configs
mark      job                span                an Event, as JSON; each type has its own kind, such as mark or drop
gpu       `job:` + job       trace               GpuEvent, as JSON
gpu       `counted`          trace               what metrics need of it (see gpu_events.py)
"""

from typing import Any, Literal

import msgspec

from triton_trace_collector.model.compiles import Status
from triton_trace_collector.model.launches import Autotune, AutotuneConfig, Reading, Slowdown
from triton_trace_proto.recompile_tasks import Role
from triton_trace_proto.trials.records import Trial

WAITING_TRIALS = "waiting"


class _Payload(msgspec.Struct, array_like=True, gc=False):
    pass


class Head(_Payload, tag="head"):
    """What a compile's own span says or, until that arrives, its latest progress span."""

    kernel: str
    hash: str | None
    status: Status
    cache: Literal["miss", "hit"] | None
    target: str | None
    job: str | None
    rank: int | None
    host: str | None
    process: str | None
    triton_version: str | None
    build: str
    start_us: int
    duration_ms: float
    frontend: str | None
    stage: str | None
    recipe: str | None
    code: str | None
    instructions: str | None
    autotune: str | None
    shared_bytes: int | None
    passes_off: bool
    counted: bool
    interpreted: bool
    interrupted: bool  # it failed through no fault of the compiler's
    heard_us: int | None
    imported: bool = False
    labels: dict[str, str] = {}
    constexprs: dict[str, Any] = {}
    options: dict[str, Any] = {}
    request_trace_id: str | None = None
    after_warm: bool = False
    recompiled_from: str | None = None
    recompile_role: Role | None = None
    skippable: bool = False  # a recompiled config that its autotuner would go on without, if it failed


class Loaded(_Payload, tag="load"):
    failed: bool
    registers: int | None
    shared_bytes: int | None


class FirstLaunch(_Payload, tag="launch"):
    span_id: bytes
    benchmark: bool
    gpu_time_ns: int | None
    reading: Reading | None


class FirstLaunches(_Payload, tag="launches"):
    launches: list[FirstLaunch]


class Raised(_Payload, tag="raised"):
    """The number of failed launches that one span reports."""

    count: int


class Totals(_Payload, tag="totals"):
    """The launch counts and time histograms of one compile in one process, so far."""

    total: int
    benchmark: int
    final: bool
    histograms: dict[Reading, list[int]]
    trace_id: str  # of the summary
    largest: str = ""  # a list of LaunchSizes, as JSON
    launch_size: int = 0  # the size of the largest of them
    slowdown: Slowdown | None = None
    mean_ns: int | None = None


class Replayed(_Payload, tag="replayed"):
    """The part of a replay's result that a compile's row needs."""

    outcome: str
    code: str | None
    error_stage: str | None
    registers: int | None
    spill_store_bytes: int | None
    warnings: int
    retry_after_us: int | None = None  # when it gave up, if the reason may be temporary
    proposed_trials: str = ""


class WaitingTrial(msgspec.Struct, gc=False):
    """A trial that was queued, with the compile that it was queued for."""

    recipe: str
    compile_id: str
    build: str
    trial: Trial


class Tuned(_Payload, tag="tuned"):
    """The autotuner found a winner."""


class TuningPart(_Payload):
    """What one chunk holds of an autotuning."""

    root: Autotune | None = None
    configs: list[AutotuneConfig] = []
    imported: bool = False


Part = Head | Loaded | FirstLaunches | Raised | Totals | Replayed | Tuned

encode = msgspec.msgpack.Encoder().encode
decode: "msgspec.msgpack.Decoder[Part]" = msgspec.msgpack.Decoder(Part)


def totals_slot(process: str | None) -> str:
    return f"totals/{process}"


def label_slot(start_us: int, compile_id: str) -> str:
    """Return the slot of a label's fact. Slots sort as compiles are listed."""
    return f"{start_us:019d}{compile_id}"


def tuning(autotune_id: str) -> str:
    """Return the subject under which the parts of one autotuning are stored."""
    return f"tuning:{autotune_id}"


def tuned_compile(compile_id: str) -> str:
    """Return the subject under which a compile's autotunings are listed."""
    return f"compile:{compile_id}"
