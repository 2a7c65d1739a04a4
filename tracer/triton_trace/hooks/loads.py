"""Hooks the loading of a kernel onto the GPU, which is where OutOfResources is raised."""

from __future__ import annotations

import weakref
from typing import Any

from triton_trace.base import clock
from triton_trace.base.guard import guarded, hide_frames, unsupported
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    refused: weakref.WeakSet[Any] = weakref.WeakSet()  # Triton tries again at each launch

    def trace_load(original: Function) -> Function:
        def _init_handles(kernel: Any) -> Any:
            if kernel.module is not None:  # Triton calls this at every launch, so it must cost no more than its own
                return None
            start = clock.now_ns()
            try:
                result = original(kernel)
            except BaseException as error:
                if kernel not in refused:
                    refused.add(kernel)
                    _on_load(tracer, kernel, start, error)
                hide_frames(error)
                raise
            _on_load(tracer, kernel, start, None)
            return result

        return _init_handles

    if compat.skips_loading_when_loaded():
        tracer.patches.wrap(compat.compiler_module().CompiledKernel, "_init_handles", trace_load, hot=True)
    else:
        unsupported("loads")


@guarded
def _on_load(tracer: Tracer, kernel: Any, start_ns: int, error: BaseException | None) -> None:
    end_ns = clock.now_ns()
    from triton_trace.hooks.load_spans import record_load

    if (ref := compiles_of(tracer).ref_of(kernel)) is not None:
        record_load(tracer, ref, start_ns, end_ns, kernel, error)
