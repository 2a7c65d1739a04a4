"""Records one call of `triton.compile`: its arguments, its use of the cache and its stages."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Mapping
from typing import Any

from triton_trace.base import guard
from triton_trace.base.guard import guarded
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compat.ptxas import ptxas_for
from triton_trace.hooks.compiles import compiles_of, facts
from triton_trace.hooks.compiles.cache_lookup import CacheLookup
from triton_trace.hooks.compiles.open_compile import OpenCompile
from triton_trace.hooks.compiles.specializations import direct_call_attributes, launch_attributes
from triton_trace.journal import Attributes
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.backends import CUDA
from triton_trace_proto.names import compiles as names

_NOTHING = object()


class Pipeline:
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

    def watch_cache(self, key: str, get_manager: Callable[[], Any]) -> Any:
        """Records the recipe of the compile whose hash is `key`, and returns its cache manager, wrapped."""
        _record_recipe(self, key)
        if self.lookup is None:
            return get_manager()
        with self.lookup:
            return _WatchedCache(get_manager(), self, self.lookup)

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
            {stage: ir for stage, ir in facts.stage_outputs(kernel.asm).items() if stage not in self.compile.ir}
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

    def __init__(self, manager: Any, pipeline: Pipeline, lookup: CacheLookup) -> None:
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


def begin(tracer: Tracer, args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> Pipeline | None:
    """Begins the compile of a call of triton.compile with these arguments. None if it is not traced."""
    source = args[0] if args else kwargs.get("src")
    target = args[1] if len(args) > 1 else kwargs.get("target")
    function = getattr(source, "fn", None)
    attributes: Attributes = {
        names.FRONTEND: facts.frontend_of(source),
        names.TARGET: facts.target_name(target) if hasattr(target, "arch") else None,
        **(launch_attributes(source) or direct_call_attributes(args[2] if len(args) > 2 else kwargs.get("options"))),
    }
    name = getattr(source, "name", None) if not isinstance(source, (str, os.PathLike)) else _kernel_name_in_file(source)
    compile = compiles_of(tracer).begin(str(name), function=function, source=source, attributes=attributes)
    return Pipeline(compile) if compile else None


def _kernel_name_in_file(path: object) -> str:
    try:
        with open(str(path), "rb") as file:
            match = re.search(rb'(?:tt\.func\s+(?:public\s+)?@"?|\.entry\s+)([\w$.]+)', file.read())
    except (OSError, ValueError):  # Triton will say what is wrong with it
        match = None
    return match[1].decode() if match else os.path.basename(str(path))


@guarded
def _record_recipe(pipeline: Pipeline, hash: str) -> None:
    """Records the recipe from the local variables of triton.compile. Computing it again would double a hit's cost."""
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
    if target.backend != CUDA.name or knobs.nvidia.mock_ptx_version is not None:
        return None
    return facts.as_json(ptxas_for(target.arch))
