"""Hooks `triton.compile`.

Triton's own listener sees only successes, and its other hooks change cache keys, so none of them is used. Instead
the function is diverted in place, and two things that it calls show what goes on inside: the cache manager, which
gets the hash and each stage's output, and the backend's stages.
"""

import os
import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from triton_trace.base import guard
from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of, facts, stage_outputs
from triton_trace.hooks.compiles.open_compile import OpenCompile
from triton_trace.journal import Attributes
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.backends import CUDA
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.hooks.compiles.cache_lookup import CacheLookup

_NOTHING = object()


class _Pipeline:
    """Follows one call of triton.compile through its stages."""

    def __init__(self, compile: OpenCompile) -> None:
        self.compile = compile
        self.source_stage = "source"
        self.is_miss = False
        self.lookup: CacheLookup | None = None
        self._stages: list[str] = []
        self._overridden: list[str] = []
        self._unsaved: object = _NOTHING
        self._metadata_text: str | None = None

    def watch_stages(self, stages: dict[str, Function]) -> None:
        self.is_miss = True
        self.compile.start_stage(self.source_stage)
        for name, stage in stages.items():
            stages[name] = self._watched(name, stage)

    def _watched(self, name: str, stage: Function) -> Function:
        def run_stage(*args: Any, **kwargs: Any) -> Any:
            self._record_unsaved()
            self._stages.append(name)
            self.compile.start_stage(name)
            self._unsaved = result = stage(*args, **kwargs)
            return result

        return run_stage

    @guarded
    def record_cache_file(self, data: object, filename: str) -> object:
        """Records a file that Triton is about to cache. Returns its text, so that a module is printed only once."""
        stage = filename.rpartition(".")[2]
        if stage == "json":
            self._metadata_text = str(data)
            return data
        if self._unsaved is not _NOTHING and self._unsaved is not data:
            self._overridden.append(stage)
        self._unsaved = _NOTHING
        content = data if isinstance(data, (str, bytes)) else str(data)
        self.compile.record_outputs({stage: content})
        return content

    @guarded
    def record_invalid_source(self, module: Any) -> None:
        """Records IR that the verifier refused. Its diagnostic goes only to stderr, so replay must find it again."""
        if self.compile.stage == "source":
            self.compile.record_outputs({"source": module.str()})

    @guarded
    def _record_unsaved(self) -> None:
        """Records the last stage's output if Triton did not cache it, as under TRITON_STORE_BINARY_ONLY.

        Only text and bytes are recorded, since printing a module would slow the job.
        """
        result, self._unsaved = self._unsaved, _NOTHING
        if isinstance(result, (str, bytes)) and self.compile.stage is not None:
            self.compile.record_outputs({self.compile.stage: result})

    @guarded
    def record_results(self, kernel: Any) -> Attributes:
        """Records the outputs that are still missing, and returns the attributes for the end of the compile."""
        self.compile.record_outputs(
            {stage: ir for stage, ir in stage_outputs(kernel.asm).items() if stage not in self.compile.ir}
        )
        cache = self.lookup and self.lookup.results(self._stages if self.is_miss else None)
        return {
            **(cache or {}),
            **facts.metadata_attributes(self.compile.kernel, kernel.metadata._asdict(), self._metadata_text),
            names.OVERRIDDEN: self._overridden or None,
        }

    def failure(self, error: BaseException) -> Attributes | None:
        return self.lookup.failure(error, is_miss=self.is_miss) if self.lookup else None


class _WatchedCache:
    """Wraps Triton's cache manager, to record what it finds and each file that is put into it."""

    def __init__(self, manager: Any, pipeline: _Pipeline, lookup: "CacheLookup") -> None:
        self._manager, self._pipeline, self._lookup = manager, pipeline, lookup

    def __getattr__(self, name: str) -> Any:
        return getattr(self._manager, name)

    def get_group(self, filename: str) -> Any:
        self._lookup.begin(self._manager, filename)
        group = self._manager.get_group(filename)
        self._lookup.record_group(group)
        return group

    def put_group(self, *args: Any, **kwargs: Any) -> Any:
        with self._lookup:
            return self._manager.put_group(*args, **kwargs)

    def put(self, data: object, filename: str, *args: Any, **kwargs: Any) -> Any:
        content = self._pipeline.record_cache_file(data, filename)
        # Triton's own would only print the module once more. The job's own manager may want more than its text.
        if content is not None and getattr(self._manager.put, "__module__", None) == "triton.runtime.cache":
            data = content
        with self._lookup:
            return self._manager.put(data, filename, *args, **kwargs)


def install(tracer: Tracer) -> None:
    compiles = compiles_of(tracer)
    pipelines: dict[OpenCompile | None, _Pipeline] = {}

    def trace_compile(original: Function) -> Function:
        def compile(*args: Any, **kwargs: Any) -> Any:
            opened = _begin(tracer, args, kwargs)
            try:
                with compiles.running(opened):
                    if opened is not None:
                        pipelines[opened] = _Pipeline(opened)
                    kernel = original(*args, **kwargs)
                compiles.bind(kernel, opened)
                if opened is not None:
                    pipeline = pipelines[opened]
                    # After disable() on another thread, stages may have run unseen.
                    hit = False if pipeline.is_miss else None if tracer.closed else True
                    opened.finish(hit=hit, attributes=pipeline.record_results(kernel))
            except BaseException as error:
                if opened is not None and opened.id in tracer.open_compiles:
                    opened.finish(error, attributes=pipelines[opened].failure(error) if opened in pipelines else None)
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
            _record_recipe(pipeline, key)
            if pipeline.lookup is None:
                return original(key, *args, **kwargs)
            with pipeline.lookup:
                return _WatchedCache(original(key, *args, **kwargs), pipeline, pipeline.lookup)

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
def _begin(tracer: Tracer, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> OpenCompile | None:
    from triton_trace.hooks.compiles.specializations import direct_call_attributes, launch_attributes

    source = args[0] if args else kwargs.get("src")
    target = args[1] if len(args) > 1 else kwargs.get("target")
    function = getattr(source, "fn", None)
    attributes: Attributes = {
        names.FRONTEND: facts.frontend_of(source),
        names.TARGET: facts.target_name(target) if hasattr(target, "arch") else None,
        **(launch_attributes(source) or direct_call_attributes(args[2] if len(args) > 2 else kwargs.get("options"))),
    }
    name = getattr(source, "name", None) if not isinstance(source, (str, os.PathLike)) else _kernel_name_in_file(source)
    return compiles_of(tracer).begin(str(name), function=function, source=source, attributes=attributes)


def _kernel_name_in_file(path: object) -> str:
    try:
        with open(str(path), "rb") as file:
            match = re.search(rb'(?:tt\.func\s+(?:public\s+)?@"?|\.entry\s+)([\w$.]+)', file.read())
    except (OSError, ValueError):  # Triton will say what is wrong with it
        match = None
    return match[1].decode() if match else os.path.basename(str(path))


@guarded
def _record_recipe(pipeline: _Pipeline, hash: str) -> None:
    """Records the recipe from the local variables of triton.compile. Computing it again would double a hit's cost."""
    from triton_trace.hooks.compiles.cache_lookup import CacheLookup

    module = vars(compat.compiler_module())
    frame = sys._getframe()
    while frame.f_globals is not module or guard.is_ours(frame.f_code.co_filename):
        assert frame.f_back is not None
        frame = frame.f_back
    local = frame.f_locals
    source, knobs = local["src"], module["knobs"]
    pipeline.lookup = CacheLookup(pipeline.compile, source)
    target = local["backend"].target  # with numbers where the ahead-of-time tool passed strings
    function = getattr(source, "fn", None)
    if function is None:
        pipeline.source_stage = source.ext
    pipeline.compile.record_recipe(
        hash=hash,
        target=target,
        options=vars(local["options"]),
        keyed_variables=local["env_vars"],
        source_stage=pipeline.source_stage,
        gluon=compat.is_gluon(source),
        attributes={
            names.TOOLCHAIN: str(local["backend"].hash()),
            names.PTXAS: _ptxas(target, knobs),
            names.CACHE_DIR: knobs.cache.dir,
            names.CACHE_FILE_NAME: source.name if source.name != pipeline.compile.kernel else None,
            names.CACHE_FORCED: knobs.compilation.always_compile or None,
            **(facts.argument_attributes(source) if function is None else {}),
        },
    )


@guarded
def _ptxas(target: Any, knobs: Any) -> str | None:
    """Describes the target's ptxas as JSON. Triton has just asked it for its version, unless that is mocked."""
    from triton_trace.hooks.compat.ptxas import ptxas_for

    if target.backend != CUDA.name or knobs.nvidia.mock_ptx_version is not None:
        return None
    return facts.as_json(ptxas_for(target.arch))
