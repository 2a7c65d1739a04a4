"""Hooks jax-triton 0.3 and 0.4, which call the front end and the backend's stages themselves, not triton.compile."""

import functools
import sys
import threading
from typing import Any

from triton_trace.base.errors import AfterWarmError
from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import jax as compat
from triton_trace.hooks.compat.compiler import backend_classes
from triton_trace.hooks.compiles import compiles_of, facts
from triton_trace.hooks.compiles.open_compile import OpenCompile
from triton_trace.journal import Attributes
from triton_trace.recording.patches import Call, Function, Patches, Steps
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import backends
from triton_trace_proto.names import compiles as names


class _Request:
    """jax-triton's request for one kernel. It becomes a compile when the front end runs, and not if it is cached."""

    def __init__(self, tracer: Tracer, function: Any) -> None:
        self._tracer = tracer
        self._function = function
        self.backend: Any = None
        self.compile: OpenCompile | None = None
        self.shared_bytes: int | None = None

    @guarded
    def begin(self, source: Any = None) -> None:
        attributes: Attributes = {names.FRONTEND: "jax", names.LAUNCHES_COUNTED: False}
        if self.backend is not None:
            attributes[names.TARGET] = facts.target_name(self.backend.target)
        self.compile = compiles_of(self._tracer).begin(
            self._function.__name__, function=self._function, source=source, attributes=attributes
        )

    @guarded
    def record_recipe(self, source: Any, options: Any) -> None:
        if self.compile is None:
            return
        variables = compat.keyed_variables()
        # Never as Gluon: jax-triton sends a Gluon kernel through Triton's stages, and replay must do the same.
        self.compile.record_recipe(
            hash=compat.kernel_hash(source, self.backend, options, variables),
            target=self.backend.target,
            options=vars(options),
            keyed_variables=variables,
            attributes={names.TOOLCHAIN: str(self.backend.hash())},
        )

    def wrap_stage(self, stage: str, run: Function) -> Function:
        return functools.partial(self.run_stage, stage, run)

    def run_stage(self, stage: str, run: Function, /, *args: Any, **kwargs: Any) -> Any:
        if self.compile is not None:
            self.compile.start_stage(stage)
        with compiles_of(self._tracer).running(self.compile):
            result = run(*args, **kwargs)
        self._record_output(stage, result)
        return result

    @guarded
    def _record_output(self, stage: str, result: object) -> None:
        if self.compile is not None:  # printed now, since the next stage changes a module in place
            self.compile.record_outputs({stage: result if isinstance(result, str | bytes) else str(result)})

    @guarded
    def finish(self, error: BaseException | None) -> None:
        if error is not None and self.compile is None and not isinstance(error, AfterWarmError):
            self.begin()
        if self.compile is not None:
            self.compile.finish(error, attributes={names.SHARED_BYTES: self.shared_bytes})


class _Thread(threading.local):
    request: _Request | None = None


_thread = _Thread()


def install(tracer: Tracer) -> None:
    library = sys.modules["jax_triton.triton_lib"]

    def request_kernel(call: Call) -> Steps:
        request = _thread.request = _Request(tracer, compat.requested_function(call.args, call.kwargs))
        try:
            yield
        finally:
            _thread.request = None
        request.finish(call.error)

    def parse_options(call: Call) -> Steps:
        if _thread.request is not None:
            _thread.request.backend = call.args[0]
        yield

    def trace_front_end(original: Function) -> Function:
        def ast_to_ttir(function: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
            request = _thread.request
            if request is None or request.compile is not None:
                return original(function, source, *args, **kwargs)
            if tracer.settings.after_warm != "record":
                from triton_trace.hooks.after_warm import AfterWarm, variants

                tracer.shared(AfterWarm).check("compile", source.name, lambda: variants.asked_by("jax-triton", source))
            request.begin(source)
            request.record_recipe(source, kwargs.get("options"))
            return request.run_stage("source", original, function, source, *args, **kwargs)

        return ast_to_ttir

    def run_stages(call: Call) -> Steps:
        if (request := _thread.request) is None:
            return
        backend, patches = call.argument(1, "backend"), Patches()
        try:
            for stage in backends.STAGES:
                if hasattr(backend, f"make_{stage}"):  # each kernel has its own backend, so no other compile sees this
                    patches.wrap(backend, f"make_{stage}", functools.partial(request.wrap_stage, stage))
            yield
        finally:
            patches.undo()
        request.shared_bytes = getattr(call.result, "shared_mem_bytes", None)

    tracer.patches.watch(library, "compile_ttir_inplace", run_stages)
    tracer.patches.wrap(sys.modules["triton.compiler.code_generator"], "ast_to_ttir", trace_front_end)
    for backend in backend_classes():
        tracer.patches.watch(backend, "parse_options", parse_options)
    tracer.patches.watch(*compat.request_point(library), request_kernel)
