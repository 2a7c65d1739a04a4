"""Records why Triton's driver could not start. That happens at a job's first launch, before any compile."""

from __future__ import annotations

import sys
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer

# The classes that build and load a backend's helper, by module.
_HELPERS = {"triton.backends.nvidia.driver": "CudaUtils", "triton.backends.amd.driver": "HIPUtils"}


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


@guarded
def _record(tracer: Tracer, error: Exception) -> None:
    from triton_trace.hooks import setup_errors

    setup_errors.record(tracer, error)
