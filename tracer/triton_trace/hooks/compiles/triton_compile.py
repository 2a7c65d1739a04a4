"""Hooks `triton.compile`.

Triton's own listener sees only successes, and its other hooks change cache keys, so none of them is used. Instead
the function is diverted in place, and two things that it calls show what goes on inside: the cache manager, which
gets the hash and each stage's output, and the backend's stages. pipeline.py records what they show.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from triton_trace.base import guard
from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.hooks.compiles.open_compile import OpenCompile
    from triton_trace.hooks.compiles.pipeline import Pipeline


def install(tracer: Tracer) -> None:
    compiles = compiles_of(tracer)
    pipelines: dict[OpenCompile | None, Pipeline] = {}

    def trace_compile(original: Function) -> Function:
        def compile(*args: Any, **kwargs: Any) -> Any:
            pipeline = _begin(tracer, args, kwargs)
            opened = pipeline.compile if pipeline else None
            try:
                with compiles.running(opened):
                    if pipeline is not None:
                        pipelines[opened] = pipeline
                    kernel = original(*args, **kwargs)
                compiles.bind(kernel, opened)
                if pipeline is not None:
                    # After disable() on another thread, stages may have run unseen.
                    hit = False if pipeline.is_miss else None if tracer.closed else True
                    pipeline.compile.finish(hit=hit, attributes=pipeline.record_results(kernel))
            except BaseException as error:
                if pipeline is not None and pipeline.compile.id in tracer.open_compiles:
                    pipeline.compile.finish(error, attributes=pipeline.failure(error))
                raise
            finally:
                pipelines.pop(opened, None)
            return kernel

        return compile

    def trace_cache(original: Function) -> Function:
        def get_cache_manager(key: str, *args: Any, **kwargs: Any) -> Any:
            pipeline = pipelines.get(compiles.current())
            if pipeline is None or pipeline.compile.hash is not None:
                return original(key, *args, **kwargs)
            return pipeline.watch_cache(key, lambda: original(key, *args, **kwargs))

        return get_cache_manager

    def trace_stages(original: Function) -> Function:
        def add_stages(backend: Any, stages: dict[str, Function], *args: Any, **kwargs: Any) -> Any:
            result = original(backend, stages, *args, **kwargs)
            pipeline = pipelines.get(compiles.current())
            if pipeline is not None and not pipeline.is_miss:
                pipeline.watch_stages(stages)
            return result

        return add_stages

    def trace_verify(original: Function) -> Function:
        def verify(module: Any) -> Any:
            is_valid = original(module)
            if not is_valid and (pipeline := pipelines.get(compiles.current())):
                pipeline.record_invalid_source(module)
            return is_valid

        return verify

    # Without the stages, a hit could not be told from a miss: then compiles are not traced at all.
    for backend in compat.backend_classes():
        tracer.patches.wrap(backend, "add_stages", trace_stages)
    tracer.patches.divert(compat.compile_function(), trace_compile)
    tracer.patches.wrap(*compat.verify_method(), trace_verify)
    if hasattr(compat.compiler_module(), "get_cache_manager"):
        tracer.patches.wrap(compat.compiler_module(), "get_cache_manager", trace_cache)
    else:
        guard.unsupported("options and passes (triton.compile has no cache manager)")


@guarded
def _begin(tracer: Tracer, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Pipeline | None:
    from triton_trace.hooks.compiles.pipeline import begin

    return begin(tracer, args, kwargs)
