"""Hides the differences between jax-triton 0.3 and 0.4, on Triton 3.6 and later."""

from collections.abc import Mapping
from typing import Any

from triton_trace.hooks.compat.compiler import compiler_module, jit_function_class
from triton_trace_proto import ids


def request_point(library: Any) -> tuple[Any, str]:
    """Returns the owner and the name of jax-triton's function that makes one kernel."""
    if hasattr(library, "get_or_create_triton_kernel"):
        return library, "get_or_create_triton_kernel"
    return library.TritonFunction, "_compile_kernel"


def requested_function(args: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
    """Returns the JITFunction that jax-triton is asked to compile: an argument in 0.3, and held by `self` in 0.4."""
    candidates = (*args, *keywords.values(), getattr(args[0], "fn", None) if args else None)
    return next((each for each in candidates if isinstance(each, jit_function_class())), None)


def keyed_variables() -> dict[str, str]:
    return dict(compiler_module().get_cache_invalidating_env_vars())


def kernel_hash(source: Any, backend: Any, options: Any, variables: Mapping[str, str]) -> str | None:
    """Returns the hash that triton.compile would give this kernel, or None if Triton cannot hash it."""
    try:
        return ids.digest(compiler_module().get_cache_key(source, backend, options, variables).encode())
    except Exception:
        return None
