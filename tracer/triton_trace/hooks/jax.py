"""Hooks jax-triton 0.3 and 0.4, which call the front end and the backend's stages themselves, not triton.compile."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from triton_trace.base import guard
from triton_trace.base.guard import guarded, hide_frames
from triton_trace.hooks import facts
from triton_trace.hooks.compat import jax as compat
from triton_trace.hooks.compat.compiler import backend_classes
from triton_trace.hooks.open_compile import OpenCompile
from triton_trace.journal import Attributes
from triton_trace.recording.patches import Function, Patches
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer

_STAGE_METHODS = {stage: f"make_{stage}" for stage in ("ttir", "ttgir", "llir", "ptx", "amdgcn", "hsaco")}


class _Request:
    """jax-triton wants a kernel. It is a compile only from the front end on: until then, its cache may answer."""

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
        self.compile = self._tracer.compiles.begin(
            self._function.__name__, function=self._function, source=source, attributes=attributes
        )

    @guarded
    def identify(self, source: Any, options: Any) -> None:
        if self.compile is None:
            return
        variables = compat.keyed_variables()
        # Never as Gluon: jax-triton sends a Gluon kernel through Triton's stages, and replay must do the same.
        self.compile.identify(
            hash=compat.kernel_hash(source, self.backend, options, variables),
            target=self.backend.target,
            options=vars(options),
            keyed_variables=variables,
            attributes={names.TOOLCHAIN: str(self.backend.hash())},
        )

    def run_stage(self, stage: str, run: Function, *args: Any, **kwargs: Any) -> Any:
        if self.compile is not None:
            self.compile.start_stage(stage)
        with self._tracer.compiles.running(self.compile):
            result = run(*args, **kwargs)
        self._output(stage, result)
        return result

    @guarded
    def _output(self, stage: str, result: object) -> None:
        if self.compile is not None:  # printed now, since the next stage changes a module in place
            self.compile.output({stage: result if isinstance(result, str | bytes) else str(result)})

    @guarded
    def finish(self, error: BaseException | None) -> None:
        if error is not None and self.compile is None:
            self.begin()
        if self.compile is not None:
            self.compile.finish(error, attributes={names.SHARED_BYTES: self.shared_bytes})


class _Thread(threading.local):
    request: _Request | None = None


_thread = _Thread()


def install(tracer: Tracer) -> None:
    try:
        _wrap(tracer, sys.modules["jax_triton.triton_lib"])
    except (AttributeError, KeyError) as error:
        guard.unsupported(f"its compiles ({error})")
        guard.warn_of_unsupported(f"jax-triton {sys.modules['jax_triton'].__version__}")


def _wrap(tracer: Tracer, library: Any) -> None:
    def trace_request(original: Function) -> Function:
        def request_kernel(*args: Any, **kwargs: Any) -> Any:
            request = _thread.request = _Request(tracer, compat.requested_function(args, kwargs))
            try:
                result = original(*args, **kwargs)
            except BaseException as error:
                _thread.request = None
                hide_frames(error)
                request.finish(error)
                raise
            _thread.request = None
            request.finish(None)
            return result

        return request_kernel

    def trace_options(original: Function) -> Function:
        def parse_options(backend: Any, *args: Any, **kwargs: Any) -> Any:
            if _thread.request is not None:
                _thread.request.backend = backend
            return original(backend, *args, **kwargs)

        return _unseen(parse_options)

    def trace_front_end(original: Function) -> Function:
        def ast_to_ttir(function: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
            request = _thread.request
            if request is None or request.compile is not None:
                return original(function, source, *args, **kwargs)
            request.begin(source)
            request.identify(source, kwargs.get("options"))
            return request.run_stage("source", original, function, source, *args, **kwargs)

        return _unseen(ast_to_ttir)

    def trace_stages(original: Function) -> Function:
        def compile_ttir_inplace(module: Any, backend: Any, *args: Any, **kwargs: Any) -> Any:
            request = _thread.request
            if request is None:
                return original(module, backend, *args, **kwargs)
            with _watching(backend, request):
                result = original(module, backend, *args, **kwargs)
            request.shared_bytes = getattr(result, "shared_mem_bytes", None)
            return result

        return _unseen(compile_ttir_inplace)

    tracer.patches.wrap(library, "compile_ttir_inplace", trace_stages)
    tracer.patches.wrap(sys.modules["triton.compiler.code_generator"], "ast_to_ttir", trace_front_end)
    for backend in backend_classes():
        tracer.patches.wrap(backend, "parse_options", trace_options)
    tracer.patches.wrap(*compat.request_point(library), trace_request)


def _unseen(function: Function) -> Function:
    """`function`, with its frames kept out of the tracebacks that pass through it."""

    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except BaseException as error:
            hide_frames(error)
            raise

    return call


@contextlib.contextmanager
def _watching(backend: Any, request: _Request) -> Iterator[None]:
    """jax-triton makes a backend for each kernel, so no other compile sees this."""

    def watch(stage: str, method: str) -> None:
        run = getattr(backend, method)
        patches.replace(backend, method, _unseen(functools.partial(request.run_stage, stage, run)))

    patches = Patches()
    for stage, method in _STAGE_METHODS.items():
        if hasattr(backend, method):
            watch(stage, method)
    try:
        yield
    finally:
        patches.undo()
