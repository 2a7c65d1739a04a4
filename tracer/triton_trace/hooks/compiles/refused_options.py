"""Records a launch whose options Triton refuses. That happens before triton.compile is called."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    def pack_args(call: Call) -> Steps:
        yield
        if call.error is not None:
            function, backend, keywords, *_ = call.args
            _record_failure(tracer, function, backend, keywords, call.error)

    def trace_parsing(original: Function) -> Function:
        def parse_options(backend: Any, keywords: Any) -> Any:
            try:
                return original(backend, keywords)
            except BaseException as error:
                caller = sys._getframe(2)  # beyond the function that hides our frames
                if isinstance(function := caller.f_locals.get("self"), compat.jit_function_class()):
                    _record_failure(tracer, function, backend, keywords, error)
                raise

        return parse_options

    if compat.has_pack_args():
        tracer.patches.watch(compat.jit_function_class(), "_pack_args", pack_args)
    else:
        for backend in compat.backend_classes():
            tracer.patches.wrap(backend, "parse_options", trace_parsing)


@guarded
def _record_failure(
    tracer: Tracer, function: Any, backend: Any, keywords: Mapping[str, Any], error: BaseException
) -> None:
    from triton_trace.hooks.compiles import facts

    attributes = facts.refused_launch_attributes(function, backend.target, keywords)
    if compile := compiles_of(tracer).begin(function.__name__, function=function, attributes=attributes):
        compile.finish(error)
