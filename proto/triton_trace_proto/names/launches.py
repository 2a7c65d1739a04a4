"""Attributes of launch and autotune spans. JSON means a string that holds JSON."""

from typing import Literal

# launch: one of the first launches, a child of its compile.
INDEX = "triton.launch.index"  # from 0, in its process
GRID = "triton.launch.grid"  # int[3]
ARGUMENTS = "triton.launch.arguments"  # JSON: [{name, dtype?, shape?, strides?, alignment?, value?}]
GPU_TIME_NS = "triton.launch.gpu_time_ns"  # absent when the launch was not timed
READING = "triton.launch.reading"  # exact (CUPTI) or held (events); from version 0.1, busy or idle (plain events)
BENCHMARK = "triton.launch.benchmark"  # true for a launch made by an autotuner's benchmark

# launch_summary: one compile in one window of one process, a child of a `launches` span.
COUNT = "triton.launch.count"  # in this window
WINDOW_MEDIAN_NS = "triton.launch.median_ns"  # of this window's best kind of reading, which READING names
# The rest is cumulative for the process, so that only its highest SEQUENCE matters and a lost window loses no count.
SEQUENCE = "triton.launch.sequence"
TOTAL = "triton.launch.total"  # graph replays included, benchmarking apart
GRAPH_TOTAL = "triton.launch.graph_total"
BENCHMARK_TOTAL = "triton.launch.benchmark_total"
FINAL = "triton.launch.final"  # true at a clean exit, which writes one summary for every compile, launched or not
MEAN_NS = "triton.launch.mean_ns"  # so far, with each reading weighted by the launches that it stands for
LARGEST = "triton.launch.largest"  # JSON: [{grid, integers: {name: value}}], the largest launches so far
HISTOGRAM_PREFIX = "triton.launch.histogram."  # + a READING: int[] of bucket, count pairs (see histogram.py)
SLOWDOWN = "triton.launch.slowdown"  # JSON: {number, start_ns, end_ns, usual_ns, slow_ns}, the latest one

# launch_record: stands for the summaries of a window.
RECORD = "triton.launch.record"  # JSON: see launch_record.py

# autotune: the root of its own trace.
TUNER = "triton.autotune.tuner"  # triton or inductor
KEY = "triton.autotune.key"
WINNER = "triton.autotune.winner"  # the CONFIG_INDEX of the choice
MARGIN = "triton.autotune.margin"  # runner-up's time / winner's time - 1; absent without two real times
CACHED = "triton.autotune.cached"  # true when the choice was read from a cache, not measured
# The rest is only for triton.autotune. GRID is that of the winner's launch. The ERROR_TYPE and ERROR_MESSAGE of
# compiles.py are what ended it.
TUNED_FILE = "triton.autotune.file"
TUNED_LINE = "triton.autotune.line"  # of the kernel's first decorator
KEY_NAMES = "triton.autotune.key_names"  # string[]
TUNED_ARGUMENTS = "triton.autotune.arguments"  # JSON, as ARGUMENTS
ALIASES = "triton.autotune.aliases"  # JSON: [[name]], the groups of arguments that are one tensor
RESET_TO_ZERO = "triton.autotune.reset_to_zero"  # string[]
RESTORE_VALUE = "triton.autotune.restore_value"  # string[]
HOOKS = "triton.autotune.hooks"  # true when a hook of the job's ran around its benchmark launches
CACHE_RESULTS = "triton.autotune.cache_results"
CACHE_MISS = "triton.autotune.cache_miss"  # why the choice was measured
CacheMiss = Literal["off", "pre_hook", "empty_key", "no_gpu", "absent"]
OVERLAPPED = "triton.autotune.overlapped"  # true when another thread called the autotuner meanwhile
CHOICE = "triton.autotune.choice"  # JSON: warmed_cache.SavedChoice. Absent if a key or config cannot be built again.
CACHE_KEY = "triton.autotune.cache_key"  # in Triton's tuning cache, whether or not the job used that
UNCACHEABLE = "triton.autotune.uncacheable"  # a word of warmed_cache.Uncacheable
NO_GPU = "triton.autotune.no_gpu"  # true when the choice was made under the no-GPU driver
PRELOADED = "triton.preloaded"  # true on an autotuning or a compile that `preload` made

# autotune_config: a child of autotune, with the COMPILE_ID of its compile when it has one.
CONFIG_INDEX = "triton.autotune.config.index"
CONFIG = "triton.autotune.config"  # JSON: {kwargs: {...}, num_warps, num_stages, ...}
CONFIG_TIME_MS = "triton.autotune.config.time_ms"  # absent when it failed or nothing ran
CONFIG_FAILURE = "triton.autotune.config.failure"
CONFIG_RAN = "triton.autotune.config.ran"  # true when triton.autotune's benchmark launched it
CONFIG_PRUNED_BY = "triton.autotune.config.pruned_by"
Pruner = Literal["early_config_prune", "perf_model", "prune_configs"]  # the last, where the step is not known
