"""Lists the environment variables, options and files that affect the code which a compile produces."""

import hashlib
import re
from collections.abc import Mapping

from triton_trace_proto import skipped_passes
from triton_trace_proto.backends import CUDA, HIP

LIBRARY = "library:"  # prefix of a library's role among a recipe's files
UNREADABLE = "unreadable"
FILE_OPTIONS = ("extern_libs", "ir_override")
PLUGIN_VARIABLES = ("LLVM_PASS_PLUGIN_PATH", "TRITON_PLUGIN_PATHS")

# By backend and variable: where Triton keeps its own copy, under triton/backends.
TOOLS = {
    CUDA.name: {
        "TRITON_PTXAS_PATH": "nvidia/bin/ptxas",
        "TRITON_PTXAS_BLACKWELL_PATH": "nvidia/bin/ptxas-blackwell",
        "TRITON_PTXAS-BLACKWELL_PATH": "nvidia/bin/ptxas-blackwell",  # as Triton 3.6 spells it
    },
    HIP.name: {
        "TRITON_HIP_LLD_PATH": "amd/llvm/bin/ld.lld",
        "TRITON_AMD_CODEGEN_PATH": "amd/lib/libtriton_amd_codegen.so",
    },
}

# Those that act after the front end and are not already among the options. Dumps, timers and folders are left out.
_DECIDING = frozenset(
    {
        "ALLOW_LHS_TMEM_LAYOUT_CONVERSION",
        "AMDGCN_ANALYZE_SMALL_TENSOR_RANGE",
        "AMDGCN_SCALARIZE_PACKED_FOPS",
        "AMDGCN_USE_BUFFER_ATOMICS",
        "AMDGCN_USE_BUFFER_OPS",
        "DISABLE_FAST_REDUCTION",
        "DISABLE_LLVM_OPT",
        "DISABLE_MMA_V3",
        "DISABLE_MMA_V5",
        "DISABLE_PTXAS_OPT",
        "ENABLE_LHS_TO_TMEM",
        "LLVM_EXTRACT_DI_LOCAL_VARIABLES",
        "STORE_TMEM_TO_GLOBAL_BYPASS_SMEM",
        "TRITON_CONSAN_INIT_ALLOCATIONS",
        "TRITON_DISABLE_LINE_INFO",
        "TRITON_DISABLE_RESHAPE_ENCODING_INFERENCE",
        "TRITON_ENABLE_ASAN",
        "TRITON_ENABLE_EXPERIMENTAL_CONSAN",
        "TRITON_HIP_ASYNC_COPY_BYPASS_PERMUTE",
        "TRITON_HIP_ASYNC_FAST_SWIZZLE",
        "TRITON_HIP_GLOBAL_PREFETCH",
        "TRITON_HIP_LOCAL_PREFETCH",
        "TRITON_HIP_USE_ASYNC_COPY",
        "TRITON_HIP_USE_BLOCK_PINGPONG",
        "TRITON_HIP_USE_COEXEC_SCHEDULER",
        "TRITON_HIP_USE_EXPERT_SCHEDULING",
        "TRITON_HIP_USE_IN_THREAD_TRANSPOSE",
        "TRITON_INSTRUMENTATION_MODE",  # an option too, but Triton 3.6 reads the variable
        "TRITON_PREFER_TMEM_16x256_LAYOUT",
        "USE_IR_LOC",
        skipped_passes.VARIABLE,
    }
)
_DIAGNOSTICS = "MLIR_ENABLE_DIAGNOSTICS"
_PLAIN_VALUE = re.compile(r"[\w,-]{0,400}", re.ASCII)


def deciding_variables(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment variables that affect the generated code, or the compiler's warnings."""
    kept = {name: value for name, value in env.items() if name in _DECIDING and _PLAIN_VALUE.fullmatch(value)}
    # The job's diagnostic levels are kept too, without the stack traces and operations.
    if levels := [level for level in ("warnings", "remarks") if level in env.get(_DIAGNOSTICS, "")]:
        kept[_DIAGNOSTICS] = ",".join(levels)
    return kept


def file_digest(path: str) -> str:
    digest = hashlib.sha256()
    with open(path, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
