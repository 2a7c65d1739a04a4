"""Acts before `triton.compile`, whether that would compile or read Triton's cache."""

import functools
import os
from collections.abc import Mapping
from typing import Any

from triton_trace.base.guard import transparent
from triton_trace.hooks.after_warm import AfterWarm, variants
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles.source_facts import closure_values
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    def guard_compile(original: Function) -> Function:
        def compile(*args: Any, **kwargs: Any) -> Any:
            given = dict(zip(("src", "target", "options"), args, strict=False)) | kwargs
            _check(tracer, given.get("src"), given.get("options"))
            return original(*args, **kwargs)

        return compile

    # An error on the executor's thread could be ignored, and up to Triton 3.6 it stays in the kernel's cache for good.
    def guard_submit(original: Function) -> Function:
        def submit(mode: Any, key: Any, compile_fn: Any, *args: Any, **kwargs: Any) -> Any:
            given = closure_values(compile_fn) if hasattr(compile_fn, "__closure__") else {}
            if "src" not in given:
                return original(mode, key, compile_fn, *args, **kwargs)
            _check(tracer, given["src"], getattr(given.get("options"), "__dict__", None))
            return original(mode, key, functools.partial(_run_allowed, compile_fn), *args, **kwargs)

        return submit

    function: Any = compat.compile_function()
    unwrapped = getattr(function, "__wrapped__", None)
    tracer.patches.divert(function, guard_compile)
    if unwrapped is not None:
        tracer.patches.replace(function, "__wrapped__", unwrapped)
    if (mode := compat.async_mode_class()) is not None:
        tracer.patches.wrap(mode, "submit", guard_submit)


def _check(tracer: Tracer, source: Any, options: Mapping[str, object] | None) -> None:
    """Applies AFTER_WARM to a compile of `source`, which is an ASTSource or the path of a file."""
    if context.is_guarded():
        is_path = isinstance(source, (str, os.PathLike))
        kernel = os.path.basename(source) if is_path else str(getattr(source, "name", None))
        tracer.shared(AfterWarm).check("compile", kernel, lambda: variants.cause(tracer, source, options or {}))


@transparent
def _run_allowed(function: Function) -> Any:
    with context.allowed():
        return function()
