"""Carries the caller over to the executor thread on which triton.AsyncCompileMode compiles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from triton_trace.base.guard import guarded, transparent
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.recording.callers import Caller


def install(tracer: Tracer) -> None:
    def trace_submit(original: Function) -> Function:
        def submit(mode: Any, key: Any, compile_fn: Function, *args: Any, **kwargs: Any) -> Any:
            caller = _caller(tracer)

            @transparent
            def compile_for_caller() -> Any:
                with compiles_of(tracer).on_behalf_of(caller):
                    return compile_fn()

            return original(mode, key, compile_for_caller, *args, **kwargs)

        return submit

    if (mode := compat.async_mode_class()) is not None:
        tracer.patches.wrap(mode, "submit", trace_submit)


@guarded
def _caller(tracer: Tracer) -> Caller | None:
    from triton_trace.hooks.compiles.specializations import launch_attributes

    with compiles_of(tracer).with_attributes(launch_attributes() or {}):
        return compiles_of(tracer).caller()
