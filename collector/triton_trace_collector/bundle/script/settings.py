"""Selects the recorded variables that decide a compile's code, and restores the values of its options."""

import re
from typing import Any

from triton_trace_collector.analysis.recompiles.variants import OPTION_VARIABLES
from triton_trace_collector.model.compiles import Inputs

_COMPILER_VARIABLE = re.compile(r"(TRITON(?!_TRACE_)|MLIR|LLVM|AMDGCN|NVPTX|DISABLE|ALLOW|STORE|USE|PTXAS)_[A-Z0-9_]+")
_NAMES_A_FILE = re.compile(r"PATH|PLUGIN|_DIR")
_OUTSIDE_THE_KEY = ("TRITON_ALLOW_NON_CONSTEXPR_GLOBALS", "TRITON_DISABLE_LINE_INFO", "TRITON_FORCE_DISABLE_FP_FUSION")


def is_compiler_variable(name: str) -> bool:
    """Return whether a variable may steer the compiler. Those that name files belong to the machine instead."""
    return bool(_COMPILER_VARIABLE.fullmatch(name)) and not _NAMES_A_FILE.search(name)


def compiler_variables(inputs: Inputs) -> dict[str, str]:
    relevant = {*inputs.cache_variables, *OPTION_VARIABLES.values(), *_OUTSIDE_THE_KEY}
    return {
        name: value for name, value in inputs.environment.items() if name in relevant and is_compiler_variable(name)
    }


def option_value(value: Any) -> Any:
    """Restore the tuples in an option's value, which JSON turned into lists."""
    return tuple(map(option_value, value)) if isinstance(value, list) else value
