"""Attributes of the spans in a compile's trace. JSON means a string that holds JSON."""

# compile. A progress span and an interpreted launch have those of them that are known.
STATUS = "triton.status"  # ok, failed or crashed
CACHE = "triton.cache"  # hit or miss
CACHE_LAYER = "triton.cache.layer"  # memory or inductor, for a hit that did not go through triton.compile
CACHE_DIR = "triton.cache.dir"
CACHE_FORCED = "triton.cache.forced"  # true under TRITON_ALWAYS_COMPILE
CACHE_ENTRY = "triton.cache.entry"  # JSON: {state, path?, damage?, manager?, folder?}, in the words of cache.py
CACHE_METADATA = "triton.cache.metadata"  # JSON: the metadata file of its entry in Triton's cache
CACHE_FILE_NAME = "triton.cache.file_name"  # of its entry's files, where that is not the kernel's name
# JSON: [module, function, its key in the function's in-memory cache, what was compiled (see encoded_values.py)]
SPECIALIZATION = "triton.specialization"
SPECIALIZATION_ID = "triton.specialization.id"  # a short digest of that
HASH = "triton.kernel.hash"  # Triton's own; absent when the compile failed before it had one
SYMBOL = "triton.kernel.symbol"  # its name in the binary, where that is another
TARGET = "triton.target"  # cuda:90, hip:gfx942
FRONTEND = "triton.frontend"  # jit, gluon, file, inductor, jax or interpreter
SIGNATURE = "triton.signature"  # for people to read
# JSON: [{name, type, value?, keyed_as?, attributes?: {"tt.divisibility": 16}, declared_constexpr?, do_not_specialize?}]
ARGUMENTS = "triton.arguments"
OPTION_PREFIX = "triton.option."  # bool, int, float and string as they are, the rest as JSON; None is left out
ENV_PREFIX = "triton.env."  # allow-listed variables
ENV_KEYED = "triton.cache.variables"  # string[]: those of them that are part of Triton's cache key
TOOLCHAIN = "triton.toolchain"  # the backend's part of the cache key, such as the version of ptxas
PTXAS = "triton.ptxas"  # JSON: {path, version, variable}, for an NVIDIA target
SOURCE_FUNCTIONS = "triton.source.functions"  # JSON: [{name, file, line, digest}], the kernel first, then its callees
SOURCE_DIGESTS = "triton.source.digests"  # string[]: each function's text, from its `def`, which is at `line`
SOURCE_BINDINGS = "triton.source.bindings"  # JSON, an entry per function: what the global names in its text mean
SOURCE_GLOBALS = "triton.source.globals"  # JSON: {name: repr} of the globals that the kernel reads
SOURCE_UNKEYED = "triton.source.unkeyed"  # JSON, an entry per function: {name: text} of values outside the cache key
SOURCE_REDEFINED = "triton.source.redefined"  # true if another JITFunction of the process asked for this hash before
SOURCE_FIRST_LINE = "triton.source.first_line"  # the line number in Triton's cache key: the first decorator's
CALL_FILE = "code.file.path"
CALL_LINE = "code.line.number"
CALL_FUNCTION = "code.function.name"
IR_STAGES = "triton.ir.stages"  # string[], with the next two in the same order; cache hits have them too
IR_DIGESTS = "triton.ir.digests"
IR_SIZES = "triton.ir.sizes"
PATHS = "triton.paths"  # string[]: the path table (see portable.py)
CODE_FINGERPRINT = "triton.code.fingerprint"  # portable.fingerprint of the PTX or AMDGCN: what replay must reach
INSTRUCTIONS_FINGERPRINT = "triton.instructions.fingerprint"  # the same without line numbers, so code may move
RECIPE_ID = "triton.recipe.id"  # absent when there is nothing to replay
RECIPE_SOURCE_DIGEST = "triton.recipe.source.digest"  # the IR that the recipe starts from, so that retention keeps it
PASSES_MODE = "triton.passes"  # replay, inline or off
VARIANT_KEY = "triton.variant.key"  # only where passes may be left out: the same whichever of them are
SHARED_BYTES = "triton.shared_bytes"
OVERRIDDEN = "triton.overridden"  # string[]: stages whose result the user replaced with a file
OVERRIDE = "triton.override"  # JSON: {state, folder, files, digest?, is_cached?}, in the words of cache.py
AUTOTUNE_ID = "triton.autotune.id"  # trace id of the autotuning that asked for this compile
LAUNCHES_COUNTED = "triton.launch.counted"  # false where launches cannot be seen: they are unknown, not 0

# A failed or crashed compile, a failed load or launch, and a setup error.
ERROR_TYPE = "error.type"
ERROR_MESSAGE = "triton.error.message"  # of the innermost cause
ERROR_STAGE = "triton.error.stage"  # options, source, a stage's name, cache, or load
ERROR_DIAGNOSTICS = "triton.error.diagnostics"  # the whole chain of exceptions, as text
ERROR_CAUSE = "triton.error.cause"  # of a launch or setup error: a fixed word, absent if not known
ERROR_FILE = "triton.error.file"
ERROR_LINE = "triton.error.line"

# progress. The span ends at the heartbeat and starts with the compile.
HEARTBEAT_SECONDS = 10
LOST_AFTER_SECONDS = 30

# stage, and progress for the stage that is running.
STAGE = "triton.stage"
IR_DIGEST = "triton.ir.digest"
IR_SIZE = "triton.ir.size"
IR_URL = "triton.ir.url"
IR_TEXT = "triton.ir.text"

# pass, which also has STAGE and the IR attributes.
PASS_NAME = "triton.pass.name"
PASS_INDEX = "triton.pass.index"
PASS_CHANGED = "triton.pass.changed"
PASS_OPTIONS = "triton.pass.options"
PASS_DURATION_MS = "triton.pass.duration_ms"
PASS_TIMING = "triton.pass.timing"  # cpu (replayed) or wall (inline)

# replay. With RECIPE_ID it is the root of the recipe's trace; without, it holds the inline passes of COMPILE_ID.
REPLAY_RESULT = "triton.replay.result"  # JSON: recipe.ReplayResult
REPLAY_OUTCOME = "triton.replay.outcome"
REPLAY_DIGESTS = "triton.replay.digests"  # string[]: the attachments that the result names

# trial, in the trace of the recipe RECIPE_ID.
TRIAL_RESULT = "triton.trial.result"  # JSON: trials.records.TrialResult

# load, which also has SHARED_BYTES.
REGISTERS = "triton.registers"  # as the driver reports them; absent on the no-GPU driver
LOCAL_BYTES = "triton.local_bytes"
RESOURCE_NAME = "triton.resource.name"  # the next three describe OutOfResources
RESOURCE_REQUIRED = "triton.resource.required"
RESOURCE_LIMIT = "triton.resource.limit"

# host_module: the root of its own trace.
MODULE_CACHE_KEY = "triton.module.cache_key"
MODULE_FILE = "triton.module.file"
MODULE_DIGEST = "triton.module.digest"

# origin: torch.compile's view of a kernel.
TORCH_COMPILE_ID = "triton.torch.compile_id"
TORCH_DIRECTION = "triton.torch.direction"  # forward or backward
MODEL_LINES = "triton.torch.model_lines"  # JSON: [{file, line, function, text}]; a warm run finds them by HASH

# graph_recompile, which also has TORCH_COMPILE_ID, and the compiled function in the three CALL attributes.
TORCH_GUARDS = "triton.torch.guards"  # string[]: for each earlier graph, its id and its guard that failed
