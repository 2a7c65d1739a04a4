"""The environment variables that are recorded. A list of names, never a pattern, so that no secret can match."""

import os

# Those in Triton's cache key are recorded too; Triton itself says which they are.
ALLOWED = (
    "AMDGCN_ANALYZE_SMALL_TENSOR_RANGE",
    "AMDGCN_SCALARIZE_PACKED_FOPS",
    "AMDGCN_USE_BUFFER_ATOMICS",
    "AMDGCN_USE_BUFFER_OPS",
    "CUDA_VISIBLE_DEVICES",
    "DISABLE_PTXAS_OPT",
    "HIP_VISIBLE_DEVICES",
    "LLVM_EXTRACT_DI_LOCAL_VARIABLES",
    "MLIR_ENABLE_DIAGNOSTICS",
    "PTXAS_OPTIONS",
    "ROCR_VISIBLE_DEVICES",
    "TRITON_ALLOW_NON_CONSTEXPR_GLOBALS",
    "TRITON_ALWAYS_COMPILE",
    "TRITON_CACHE_AUTOTUNING",
    "TRITON_DEBUG",
    "TRITON_DEFAULT_FP_FUSION",
    "TRITON_DISABLE_LINE_INFO",
    "TRITON_ENABLE_ASAN",
    "TRITON_FORCE_DISABLE_FP_FUSION",
    "TRITON_HIP_GLOBAL_PREFETCH",
    "TRITON_HIP_LOCAL_PREFETCH",
    "TRITON_HIP_USE_ASYNC_COPY",
    "TRITON_HIP_USE_BLOCK_PINGPONG",
    "TRITON_HIP_USE_COEXEC_SCHEDULER",
    "TRITON_HIP_USE_EXPERT_SCHEDULING",
    "TRITON_HIP_USE_IN_THREAD_TRANSPOSE",
    "TRITON_INSTRUMENTATION_MODE",
    "TRITON_INTERPRET",
    "TRITON_KERNEL_DUMP",
    "TRITON_KERNEL_OVERRIDE",
    "TRITON_MOCK_PTX_VERSION",
    "TRITON_OVERRIDE_ARCH",
    "TRITON_PLUGIN_PATHS",
    "TRITON_STORE_BINARY_ONLY",
    "USE_IR_LOC",
)
# Programs and libraries that replay must use too, to reach the same code.
TOOLS = (
    "TRITON_AMD_CODEGEN_PATH",
    "TRITON_HIP_LLD_PATH",
    "TRITON_LIBDEVICE_PATH",
    "TRITON_PTXAS-BLACKWELL_PATH",  # as Triton 3.6 spells it
    "TRITON_PTXAS_BLACKWELL_PATH",
    "TRITON_PTXAS_PATH",
)


def present(names: tuple[str, ...]) -> dict[str, str]:
    """Returns the values of those of the named variables that are set."""
    # A miss in os.environ raises inside, which for these lists would be a tenth of a cache hit's time.
    table = getattr(os.environ, "_data", None)
    return {
        name: os.environ[name] for name in names if (name in os.environ if table is None else name.encode() in table)
    }
