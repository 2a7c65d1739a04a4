"""Hides the differences between the compilers and JITs of Triton 3.4 to 3.9."""

from __future__ import annotations

import inspect
import linecache
import sys
import types
from typing import Any


def compiler_module() -> Any:
    return sys.modules["triton.compiler.compiler"]


def compile_function() -> types.FunctionType:
    """Triton's own `compile`, also where another tool has bound the name to a wrapper."""
    module = compiler_module()
    for holder in (module, sys.modules["triton.compiler"], sys.modules["triton"]):
        function = getattr(holder, "compile", None)
        while function is not None:
            if isinstance(function, types.FunctionType) and function.__globals__ is vars(module):
                return function
            function = getattr(function, "__wrapped__", None)
    raise AttributeError("triton.compile is not Triton's own function")


def backend_classes() -> list[type]:
    return [backend.compiler for backend in sys.modules["triton.backends"].backends.values()]


def jit_function_class() -> Any:
    return sys.modules["triton.runtime.jit"].JITFunction


def jit_callable_class() -> type:
    """Returns the class of the functions that a kernel can call. From 3.5 that includes constexpr functions."""
    jit = sys.modules["triton.runtime.jit"]
    return getattr(jit, "JITCallable", None) or jit.JITFunction  # type: ignore[no-any-return]


def keys_on_constexpr_globals() -> bool:
    """Returns whether the values of constexpr globals are part of Triton's cache key, as they are from 3.5."""
    return hasattr(sys.modules["triton.runtime.jit"], "JITCallable")


def verify_method() -> tuple[type, str]:
    """Returns the class and name of the method with which the front end verifies its IR. 3.4 never calls it."""
    module = sys.modules["triton._C.libtriton"].ir.module
    return module, "verify_with_diagnostics" if hasattr(module, "verify_with_diagnostics") else "verify"


def async_mode_class() -> Any:
    """Returns triton.AsyncCompileMode, or None before 3.5."""
    return getattr(sys.modules.get("triton.runtime._async_compile"), "AsyncCompileMode", None)


def has_pack_args() -> bool:
    """Returns whether JITFunction has `_pack_args`, which checks a launch's options from 3.5 on."""
    return hasattr(jit_function_class(), "_pack_args")


def pipeline_key() -> str:
    """Returns what the job's hook on the compiler's stages adds to Triton's cache key, as it does from 3.7."""
    hook = getattr(compiler_module().knobs.runtime, "add_stages_inspection_hook", None)
    return hook()[0] if hook and "inspect_stages_key" in inspect.unwrap(compile_function()).__code__.co_varnames else ""


def definition_line(function: Any) -> int:
    """The line of a JIT function's `def`. Triton has it ready only from 3.8."""
    first = int(function.starting_line_number)
    # 3.4 has no raw_src.
    lines = getattr(function, "raw_src", None) or linecache.getlines(function.fn.__code__.co_filename)[first - 1 :]
    return first + next((index for index, line in enumerate(lines) if line.lstrip().startswith("def ")), 0)


def skips_loading_when_loaded() -> bool:
    """Whether `_init_handles` begins, as in every known version, by returning if `self.module` is set."""
    code: types.CodeType = inspect.unwrap(compiler_module().CompiledKernel._init_handles).__code__
    return code.co_names[:1] == ("module",)


def is_gluon(source: Any) -> bool:
    return getattr(getattr(source, "language", None), "name", None) == "GLUON"
