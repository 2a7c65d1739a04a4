"""Sends a kernel down Triton's own launch path, as far as one stage, apart from the process's driver and caches."""

import collections
import contextvars
import copy
import sys
import tempfile
from pathlib import Path
from typing import Any

from triton import knobs
from triton.backends.compiler import Language
from triton.compiler import make_backend
from triton.runtime import driver
from triton.runtime.cache import FileCacheManager
from triton.tools.disasm import get_sass

from triton_trace.hooks.compiles import untraced
from triton_trace.nogpu.asm.overrides import for_this_thread
from triton_trace.nogpu.driver import NoGpuDriver, backend_name
from triton_trace.nogpu.targets import Target
from triton_trace_proto.backends import BINARY_STAGES


class _StageReached(BaseException):
    """Ends the compile at the stage that was asked for, so that a later stage can neither fail nor cost time."""

    def __init__(self, content: bytes) -> None:
        self.content = content


def compile_up_to(stage: str, function: Any, args: tuple[Any, ...], meta: dict[str, Any], target: Target) -> Any:
    backend_name(target)
    with for_this_thread(driver, active=NoGpuDriver(target)):
        stages = _stages(function, target)
        if stage not in stages:
            raise ValueError(f"unknown stage {stage!r}: {function.__name__} on {target} has {', '.join(stages)}")
        content = contextvars.copy_context().run(_compile, "cubin" if stage == "sass" else stage, function, args, meta)
    if stage == "sass":
        return get_sass(content)
    return content if stage in BINARY_STAGES else content.decode()


def _stages(function: Any, target: Target) -> list[str]:
    backend = make_backend(target.for_triton())
    gluon = type(function).__name__.startswith("Gluon")
    stages: dict[str, object] = {}
    backend.add_stages(stages, backend.parse_options({}), Language.GLUON if gluon else Language.TRITON)
    return ["source", *stages, *(["sass"] if "cubin" in stages else [])]


def _compile(stage: str, function: Any, args: tuple[Any, ...], meta: dict[str, Any]) -> bytes:
    if async_compile := sys.modules.get("triton.runtime._async_compile"):
        async_compile.active_mode.set(None)
    isolated = copy.copy(function)
    isolated.device_caches = collections.defaultdict(isolated.create_binder)
    isolated.pre_run_hooks = []
    isolated._call_hook = lambda *_, **__: None
    with (
        tempfile.TemporaryDirectory(prefix="triton-trace-asm-") as folder,
        for_this_thread(knobs.cache, manager_class=_cache_that_stops_at(stage, folder)),
        for_this_thread(knobs.compilation, store_binary_only=False, dump_ir=False, listener=None),
        untraced(),
    ):
        try:
            type(isolated).run(isolated, *args, **meta)
        except _StageReached as reached:
            return reached.content
    raise RuntimeError(f"Triton did not produce the stage {stage!r} of {function.__name__}")


def _cache_that_stops_at(stage: str, folder: str) -> type:
    class Cache(FileCacheManager):  # type: ignore[misc]
        def __init__(self, key: str, override: bool = False, dump: bool = False) -> None:
            if override:
                super().__init__(key, override=True)
            else:
                self.key, self.cache_dir, self.lock_path = key, folder, f"{folder}/lock"

        def put(self, data: object, filename: str, binary: bool = True) -> str:
            path: str = super().put(data, filename, binary)
            if filename.endswith(f".{stage}"):
                raise _StageReached(Path(path).read_bytes())
            return path

    return Cache
