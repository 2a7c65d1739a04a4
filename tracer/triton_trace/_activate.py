"""Imported by triton_trace.pth at interpreter start. It arranges for tracing to begin when Triton is imported."""

import atexit
import contextlib
import os
import sys

from triton_trace.base import imports, values
from triton_trace.base.guard import guarded, warn
from triton_trace.recording import identity

_PREFIXES = ("TRITON_TRACE_", "_TRITON_TRACE_", "OTEL_")


@guarded
def _enable_with(startup_variables: dict[str, str]) -> None:
    from triton_trace import runtime

    # A test suite may first import Triton while it has swapped the environment for another.
    was_swapped = not any(name.startswith("TRITON_TRACE_") for name in os.environ)
    restored = {name: value for name, value in startup_variables.items() if was_swapped and name not in os.environ}
    os.environ.update(restored)
    try:
        runtime.enable_from_environment()
    finally:
        for name in restored:
            os.environ.pop(name, None)


def _warn_when_triton_is_imported(message: str) -> None:
    imports.when_imported("triton", lambda _: warn(message))


@guarded
def _enable_core_dumps() -> None:
    """Enables GPU core dumps at start-up: torch.compile imports Triton only after the job has used the GPU."""
    from triton_trace.base.settings import Settings
    from triton_trace.hooks import core_dumps

    settings, _ = Settings.lenient({})
    if settings.gpu_faults == "dump":
        core_dumps.enable(settings.dir, os.environ.__setitem__)


def _add_pytest_plugin(config_module: object) -> None:
    """Has pytest load our plugin. xdist's controller needs it too, and never imports Triton."""
    vars(config_module)["default_plugins"] += ("triton_trace.pytest_plugin",)


def _exit() -> None:
    runtime = sys.modules.get("triton_trace.runtime")
    if runtime is not None:
        runtime.at_exit()


@guarded
def _activate() -> bool:
    try:
        wanted = values.switch(os.environ.get("TRITON_TRACE_ENABLE") or "0")
    except ValueError as error:
        _warn_when_triton_is_imported(f"TRITON_TRACE_ENABLE {error}; tracing is off")
        return False
    if target := os.environ.get("TRITON_TRACE_TARGET"):
        from triton_trace import nogpu

        try:
            nogpu.activate(target)
        except nogpu.TargetError as error:
            _warn_when_triton_is_imported(f"TRITON_TRACE_TARGET is ignored: {error}")
    if wanted:
        identity.share_job(os.environ)
        atexit.register(_exit)  # registered first, so it runs after the job's own handlers, which may launch kernels
        if os.environ.get("TRITON_TRACE_DIR", "").strip():  # the job may change its folder before it imports Triton
            with contextlib.suppress(OSError):  # the working folder is gone
                os.environ["TRITON_TRACE_DIR"] = values.path(os.environ["TRITON_TRACE_DIR"])
        if os.environ.get("TRITON_TRACE_GPU_FAULTS"):
            _enable_core_dumps()
        ours = {name: os.environ[name] for name in os.environ if name.startswith(_PREFIXES)}
        imports.when_imported("triton", lambda _: _enable_with(ours))
        imports.when_imported("_pytest.config", _add_pytest_plugin)
    return wanted


ENABLED = _activate()
