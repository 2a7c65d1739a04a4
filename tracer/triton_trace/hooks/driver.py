"""Records the modules that Triton's driver builds, and why it could not start, which happens before any compile."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compiles import compiles_of
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer

# The classes that build and load a backend's helper, by module.
_HELPERS = {"triton.backends.nvidia.driver": "CudaUtils", "triton.backends.amd.driver": "HIPUtils"}
_HOST_MODULES = ("cuda_utils", "hip_utils", "__triton_launcher")  # the job may build others, which are its own affair


def install(tracer: Tracer) -> None:
    def record_errors(original: Function) -> Function:
        def start(*args: Any, **kwargs: Any) -> Any:
            try:
                return original(*args, **kwargs)
            except Exception as error:
                _record(tracer, error)
                raise

        return start

    tracer.patches.divert(sys.modules["triton.runtime.driver"]._create_driver, record_errors)
    tracer.patches.wrap(sys.modules["triton.runtime.build"], "_build", record_errors)
    for module, name in _HELPERS.items():
        if module in sys.modules:
            tracer.patches.wrap(getattr(sys.modules[module], name), "__init__", record_errors)

    _record_host_modules(tracer)


def _record_host_modules(tracer: Tracer) -> None:
    recorded: set[str] = set()

    def record(name: str, path: str, _compile: object = None) -> None:
        if name in _HOST_MODULES and path not in recorded:
            from triton_trace.hooks import host_modules

            recorded.add(path)
            host_modules.record(tracer, name, path)

    def load_module(call: Call) -> Steps:
        yield
        if call.error is None:
            record(call.argument(0, "name"), call.argument(1, "path"))

    tracer.patches.watch(sys.modules["triton.runtime.build"], "_load_module_from_path", load_module)
    # A helper that was loaded before tracing began is recorded with the first compile, since enable() writes nothing.
    for module, name in _HELPERS.items():
        helper = getattr(getattr(sys.modules.get(module), name, None), "instance", None)
        loaded = getattr(getattr(helper, "load_binary", None), "__self__", None)
        if isinstance(loaded, ModuleType):
            compiles_of(tracer).end_listeners.append(functools.partial(record, loaded.__name__, loaded.__file__ or ""))


@guarded
def _record(tracer: Tracer, error: Exception) -> None:
    from triton_trace.hooks import setup_errors

    setup_errors.record(tracer, error)
