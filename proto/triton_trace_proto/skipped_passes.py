"""Says which passes a compile leaves out, for `bisect` and `recompile --skip-pass`. Standard library only.

The choice is written as the value of `VARIABLE`. It becomes part of Triton's cache key, so that no other run is served
the altered kernel, and part of the recipe, so that replay leaves out the same passes.
"""

import json
from collections.abc import Iterable, Mapping

VARIABLE = "TRITON_TRACE_SKIP_PASSES"
PLAN_VARIABLE = "_TRITON_TRACE_SKIP_PLAN"  # the path of the file that `write_plan` wrote

# Passes that only optimize, in Triton 3.4 to 3.9. Any other pass is kept, since a kernel can compile without one that
# it needs to be right: those that insert barriers, fences and waits, or tritongpu-F32DotTC, which implements tf32x3.
OPTIONAL = frozenset(
    {
        "canonicalize",
        "canonicalize-llvm-ir",
        "cse",
        "gluon-canonicalize",
        "loop-invariant-code-motion",
        "nvgpu-warp-specialization",
        "optimize-amd-lds-usage",
        "sccp",
        "symbol-dce",
        "triton-combine",
        "triton-licm",
        "triton-loop-aware-cse",
        "triton-loop-unroll",
        "triton-nvidia-gpu-optimize-cta-locality",
        "triton-nvidia-interleave-tmem",
        "triton-nvidia-optimize-tmem-layouts",
        "triton-nvidia-tmem-load-reduce",
        "triton-reorder-broadcast",
        "tritonamdgpu-accelerate-matmul",
        "tritonamdgpu-block-pingpong",
        "tritonamdgpu-canonicalize-pointers",
        "tritonamdgpu-convert-buffer-ops",
        "tritonamdgpu-fold-true-cmpi",
        "tritonamdgpu-hoist-layout-conversions",
        "tritonamdgpu-in-thread-transpose",
        "tritonamdgpu-move-up-prologue-loads",
        "tritonamdgpu-optimize-buffer-op-ptr",
        "tritonamdgpu-optimize-dot-operands",
        "tritonamdgpu-optimize-epilogue",
        "tritonamdgpu-pipeline",
        "tritonamdgpu-prepare-if-combining",
        "tritonamdgpu-reorder-instructions",
        "tritonamdgpu-schedule-loops",
        "tritonamdgpu-sink-layout-conversions",
        "tritonamdgpu-stream-pipeline",
        "tritongpu-accelerate-matmul",
        "tritongpu-assign-latencies",
        "tritongpu-automatic-warp-specialization",
        "tritongpu-canonicalize",
        "tritongpu-coalesce",
        "tritongpu-combine-tensor-select-and-if",
        "tritongpu-fuse-nested-loops",
        "tritongpu-hoist-tmem-alloc",
        "tritongpu-optimize-accumulator-init",
        "tritongpu-optimize-dot-operands",
        "tritongpu-optimize-partition-warps",
        "tritongpu-optimize-thread-locality",
        "tritongpu-pipeline",
        "tritongpu-prefetch",
        "tritongpu-promote-lhs-to-tmem",
        "tritongpu-reduce-data-duplication",
        "tritongpu-remove-layout-conversions",
        "tritongpu-reorder-instructions",
        "tritongpu-schedule-loops",
    }
)

_FROM, _KEEP = "optional-from-", "keep-"


def write_plan(path: str, default: str, by_variant: Mapping[str, str]) -> dict[str, str]:
    """Write each compile's value of `VARIABLE`, by variant key, and return the variables that make a job follow it."""
    with open(path, "w", encoding="utf-8") as file:
        json.dump([default, by_variant], file)
    return {PLAN_VARIABLE: path}


def read_plan(path: str) -> tuple[str, dict[str, str]]:
    with open(path, "rb") as file:
        default, by_variant = json.load(file)
    return default, by_variant


def optional_from(index: int, keep: Iterable[int | str] = ()) -> str:
    """Return the value that leaves out the optional passes from this index on, but for those of `keep`."""
    return ",".join([f"{_FROM}{index}", *sorted(f"{_KEEP}{name_or_index}" for name_or_index in keep)])


class Selection:
    """Decides for each pass of one compile, in order, whether it is left out.

    `value` is what `optional_from` returns, or a list of passes' names and indexes with commas between them.
    """

    def __init__(self, value: str) -> None:
        self.value = value
        self._words = set(value.split(","))
        self._index = -1
        self._skips_optional = False

    def skips_next(self, name: str) -> bool:
        self._index += 1
        self._skips_optional |= f"{_FROM}{self._index}" in self._words
        if self._skips_optional and name in OPTIONAL:
            return self._words.isdisjoint((f"{_KEEP}{self._index}", f"{_KEEP}{name}"))
        return name in self._words or str(self._index) in self._words
