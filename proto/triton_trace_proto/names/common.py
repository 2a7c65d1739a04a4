"""Names that every span of ours uses."""

SCOPE = "triton_trace"
DEFAULT_SERVICE = "triton"

# Resource attributes.
SERVICE_NAME = "service.name"
HOST_NAME = "host.name"
PROCESS_PID = "process.pid"
PYTHON_VERSION = "process.runtime.version"
COMMAND = "process.command_args"  # string[]: the program and flag names; values only on request
PROCESS_ID = "triton.process.id"  # unique per process, unlike a pid
JOB = "triton.job"
RUN_ID = "triton.run.id"  # tells apart the runs of a job whose name was used several times
RANK = "triton.rank"  # int; absent outside a distributed job
RESTART = "triton.restart"  # int: how often the launcher has restarted this job
GPU = "triton.gpu"
GPU_PEAK_BYTES_PER_SECOND = "triton.gpu.peak_bytes_per_second"
GPU_L2_BYTES = "triton.gpu.l2_bytes"
GPU_FACTS = (GPU, GPU_PEAK_BYTES_PER_SECOND, GPU_L2_BYTES)
TRITON_VERSION = "triton.version"
TRITON_BUILD = "triton.build"  # digest of Triton's own key for its build
TORCH_VERSION = "triton.torch.version"
TRACER_VERSION = "triton.tracer.version"
IMPORTED_WITH = "triton.imported_with"  # on all that came from a bundle: the id of that bundle's compile

# What a span is. Readers switch on this, never on the span's name.
KIND = "triton.span.kind"
KIND_COMPILE = "compile"
KIND_PROGRESS = "progress"  # a compile that is still open; a child of the compile span to come
KIND_STAGE = "stage"
KIND_LOAD = "load"
KIND_ORIGIN = "origin"  # what a front end learned about a compile after it ended
KIND_GRAPH_RECOMPILE = "graph_recompile"  # the kernel belongs to a graph that Dynamo compiled again
KIND_REPLAY = "replay"
KIND_TRIAL = "trial"
KIND_PASS = "pass"
KIND_PASS_GROUP = "pass_group"  # the span named `replay` that holds the passes of a cache hit
KIND_OUTSIDE_PASSES = "outside_passes"
KIND_LAUNCH = "launch"
KIND_LAUNCH_ERROR = "launch_error"
KIND_LAUNCHES = "launches"
KIND_LAUNCH_SUMMARY = "launch_summary"
KIND_LAUNCH_RECORD = "launch_record"  # many summaries in one span, between a sidecar and our collector
KIND_AUTOTUNE = "autotune"
KIND_AUTOTUNE_CONFIG = "autotune_config"
KIND_INTERPRETED = "interpreted"
KIND_GPU_FAULT = "gpu_fault"
KIND_GPU_HANG = "gpu_hang"
KIND_SETUP_ERROR = "setup_error"  # Triton's driver could not start
KIND_HOST_MODULE = "host_module"  # Triton loaded a module that it builds with the C compiler
KIND_CELL = "cell"  # names the notebook cell that a source file stands for
KIND_MARK = "mark"
KIND_DROPPED = "dropped"

# On every span that is about one compile, in whichever trace it lies. It equals the compile's trace id.
COMPILE_ID = "triton.compile.id"
KERNEL_NAME = "triton.kernel.name"

HMAC = "triton.hmac"  # shows that this user wrote the span on this host (see signatures.py)

MARK_NAME = "triton.mark.name"

DROPPED_WHAT = "triton.dropped.what"  # records, spans, attachments or pass IR
DROPPED_REASON = "triton.dropped.reason"
DROPPED_COUNT = "triton.dropped.count"

# An attribute whose key ends in one of these holds digests of attachments, which retention must keep.
REFERENCE_SUFFIXES = (".digest", ".digests", ".recipe.id")
