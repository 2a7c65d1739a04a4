"""Launches and autotuning."""

import math
from typing import Annotated, Any, Literal

import msgspec

from triton_trace_collector.base.attributes import FromAttribute
from triton_trace_proto.names import common, compiles, context
from triton_trace_proto.names import launches as names

Reading = Literal["exact", "held", "busy", "idle"]
"""How a GPU time was read, the best first. Version 0.1 stored `busy` and `idle`, from plain events."""

ACCURATE_READINGS: tuple[Reading, ...] = ("exact", "held")
"""Only these are ranked, summed or gated. Plain events give an upper bound, often many times the kernel's time."""


class LaunchArgument(msgspec.Struct, kw_only=True):
    """An argument of one launch: a tensor's layout, or a scalar's value."""

    name: str
    dtype: str | None = None
    shape: list[int] | None = None
    strides: list[int] | None = None
    alignment: int | None = None  # the largest power of two, up to 256, that divides the address
    value: bool | int | float | str | None = None
    over_2gb: bool = False  # the tensor's storage is, which AMD's backend specializes on. Release 0.1 did not say


class Launch(msgspec.Struct, kw_only=True):
    """One launch that was recorded with its grid and arguments."""

    index: Annotated[int, FromAttribute(names.INDEX)] = 0
    start_us: int
    grid: Annotated[list[int], FromAttribute(names.GRID)] = []
    arguments: Annotated[list[LaunchArgument], FromAttribute(names.ARGUMENTS)] = []
    gpu_time_us: float | None = None
    reading: Reading | None = None
    benchmark: Annotated[bool, FromAttribute(names.BENCHMARK)] = False


class LaunchSizes(msgspec.Struct, kw_only=True):
    """The grid and the integer arguments of one launch, without those that were compiled in as constants."""

    grid: list[int]
    integers: dict[str, bool | int] = {}

    @property
    def size(self) -> int:
        """The number of programs times the largest integer: a rough measure of how large its offsets can be."""
        return abs(math.prod(self.grid[:3])) * max([1, *map(abs, self.integers.values())])


class Bucket(msgspec.Struct, kw_only=True):
    """One range of a histogram of GPU times."""

    low_us: float
    high_us: float
    count: int


class LaunchTimes(msgspec.Struct, kw_only=True):
    """Statistics of a compile's GPU times, from the most accurate kind of reading that it has."""

    reading: Reading
    samples: int
    mean_us: float
    p50_us: float
    p90_us: float
    p99_us: float
    histogram: list[Bucket]
    idle_samples: int = 0  # left out in favour of better ones


class LaunchWindow(msgspec.Struct, kw_only=True):
    """A compile's number of launches and their median GPU time, over one period."""

    start_us: int
    end_us: int
    count: int
    median_us: float | None = None
    reading: Reading | None = None


class Slowdown(msgspec.Struct, kw_only=True, gc=False):
    """A period in which a compile's launches took longer than those of the same sizes had before."""

    number: int  # how many slowdowns the compile has had, this one included
    start_us: int
    end_us: int | None  # None unless the kernel was seen to recover
    usual_us: float
    slow_us: float  # when it began

    @property
    def factor(self) -> float:
        return self.slow_us / self.usual_us


class AutotuneConfig(msgspec.Struct, kw_only=True, gc=False):
    """One config of an autotuning, with its time, its failure or what pruned it."""

    index: Annotated[int, FromAttribute(names.CONFIG_INDEX)] = 0
    config: Annotated[dict[str, Any], FromAttribute(names.CONFIG)] = {}
    time_ms: Annotated[float | None, FromAttribute(names.CONFIG_TIME_MS)] = None
    failure: Annotated[str | None, FromAttribute(names.CONFIG_FAILURE)] = None
    compile_id: Annotated[str | None, FromAttribute(common.COMPILE_ID)] = None
    pruned_by: Annotated[names.Pruner | None, FromAttribute(names.CONFIG_PRUNED_BY)] = None
    ran: Annotated[bool, FromAttribute(names.CONFIG_RAN)] = False  # triton.autotune's benchmark launched it


class Autotune(msgspec.Struct, kw_only=True):
    """One run of an autotuner for one key: its configs, and the one that it chose."""

    id: str
    kernel: str
    tuner: Annotated[str, FromAttribute(names.TUNER)] = ""
    key: Annotated[str, FromAttribute(names.KEY)] = ""
    job: str | None
    rank: int | None
    start_us: int
    duration_ms: float
    configs: list[AutotuneConfig] = []
    winner: Annotated[int | None, FromAttribute(names.WINNER)] = None
    margin: Annotated[float | None, FromAttribute(names.MARGIN)] = None
    cached: Annotated[bool, FromAttribute(names.CACHED)] = False
    process: str | None = None
    labels: dict[str, str] = {}
    request_trace_id: Annotated[str | None, FromAttribute(context.REQUEST_TRACE_ID)] = None
    after_warm: Annotated[bool, FromAttribute(context.AFTER_WARM)] = False
    call_file: Annotated[str | None, FromAttribute(compiles.CALL_FILE)] = None  # with `call_line`: the call site
    call_line: Annotated[int | None, FromAttribute(compiles.CALL_LINE)] = None
    # The rest is recorded only for triton.autotune, and not by version 0.1. `file` says whether it was.
    file: Annotated[str | None, FromAttribute(names.TUNED_FILE)] = None
    line: Annotated[int | None, FromAttribute(names.TUNED_LINE)] = None
    key_names: Annotated[list[str], FromAttribute(names.KEY_NAMES)] = []
    grid: Annotated[list[int], FromAttribute(names.GRID)] = []
    arguments: Annotated[list[LaunchArgument], FromAttribute(names.TUNED_ARGUMENTS)] = []
    aliases: Annotated[list[list[str]], FromAttribute(names.ALIASES)] = []  # arguments that are one tensor
    reset_to_zero: Annotated[list[str], FromAttribute(names.RESET_TO_ZERO)] = []
    restore_value: Annotated[list[str], FromAttribute(names.RESTORE_VALUE)] = []
    hooks: Annotated[bool, FromAttribute(names.HOOKS)] = False
    cache_results: Annotated[bool, FromAttribute(names.CACHE_RESULTS)] = False
    cache_miss: Annotated[names.CacheMiss | None, FromAttribute(names.CACHE_MISS)] = None
    # in Triton's tuning cache, whether or not the job used that. None if the choice cannot be saved.
    cache_key: Annotated[str | None, FromAttribute(names.CACHE_KEY)] = None
    no_gpu: Annotated[bool, FromAttribute(names.NO_GPU)] = False  # chosen under the no-GPU driver
    overlapped: Annotated[bool, FromAttribute(names.OVERLAPPED)] = False
    error_type: Annotated[str | None, FromAttribute(compiles.ERROR_TYPE)] = None  # of what ended it
    error_message: Annotated[str | None, FromAttribute(compiles.ERROR_MESSAGE)] = None
