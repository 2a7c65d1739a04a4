"""Records a launch whose options Triton refuses. That happens before triton.compile is called."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from triton_trace.base.guard import guarded, hide_frames
from triton_trace.hooks import facts
from triton_trace.hooks.compat import compiler as compat
from triton_trace.journal import Attributes
from triton_trace.recording.patches import Function
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    def trace_packing(original: Function) -> Function:
        def _pack_args(function: Any, backend: Any, keywords: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return original(function, backend, keywords, *args, **kwargs)
            except BaseException as error:
                _record(tracer, function, backend, keywords, error)
                hide_frames(error)
                raise

        return _pack_args

    def trace_parsing(original: Function) -> Function:
        def parse_options(backend: Any, keywords: Any) -> Any:
            try:
                return original(backend, keywords)
            except BaseException as error:
                caller = sys._getframe(1)
                if isinstance(function := caller.f_locals.get("self"), compat.jit_function_class()):
                    _record(tracer, function, backend, keywords, error)
                hide_frames(error)
                raise

        return parse_options

    if compat.packs_arguments_apart():
        tracer.patches.wrap(compat.jit_function_class(), "_pack_args", trace_packing)
    else:
        for backend in compat.backend_classes():
            tracer.patches.wrap(backend, "parse_options", trace_parsing)


@guarded
def _record(tracer: Tracer, function: Any, backend: Any, keywords: Mapping[str, Any], error: BaseException) -> None:
    # An unknown keyword may hold anything, a tensor included.
    plain = {name: value for name, value in keywords.items() if isinstance(value, (int, float, str))}
    attributes: Attributes = {
        names.FRONTEND: "gluon" if getattr(function, "is_gluon", bool)() else "jit",
        names.TARGET: facts.target_name(backend.target),
        **facts.option_attributes({name: value for name, value in plain.items() if name not in function.arg_names}),
    }
    if compile := tracer.compiles.begin(function.__name__, function=function, attributes=attributes):
        compile.finish(error)
