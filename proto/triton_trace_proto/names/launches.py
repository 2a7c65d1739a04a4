"""Attributes of launch and autotune spans. JSON means a string that holds JSON."""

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
LARGEST = "triton.launch.largest"  # JSON: [{grid, integers: {name: value}}], the largest launches so far
HISTOGRAM_PREFIX = "triton.launch.histogram."  # + a READING: int[] of bucket, count pairs (see histogram.py)

# autotune: the root of its own trace.
TUNER = "triton.autotune.tuner"  # triton or inductor
KEY = "triton.autotune.key"
WINNER = "triton.autotune.winner"  # the CONFIG_INDEX of the choice
MARGIN = "triton.autotune.margin"  # runner-up's time / winner's time - 1; absent without two real times
CACHED = "triton.autotune.cached"  # true when the choice was read from a cache, not measured

# autotune_config: a child of autotune, with the COMPILE_ID of its compile when it has one.
CONFIG_INDEX = "triton.autotune.config.index"
CONFIG = "triton.autotune.config"  # JSON: {kwargs: {...}, num_warps, num_stages, ...}
CONFIG_TIME_MS = "triton.autotune.config.time_ms"  # absent when it failed or nothing ran
CONFIG_FAILURE = "triton.autotune.config.failure"
