"""Hooks run inside the job: standard library only, a module per thing hooked, each with `install(tracer)`.

enable() imports them, so they leave out what is slow to define: dataclasses, and patterns that may go unused.
"""

from __future__ import annotations

import importlib
import sys
from typing import TYPE_CHECKING

from triton_trace.base import guard

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer

# By the module whose import they wait for. on_compile needs the first group; tracing needs both.
_COMPILE_HOOKS = {"triton": ("compiler", "options", "async_compile"), "jax_triton": ("jax",)}
_RECORDING_HOOKS = {
    "triton": ("loads", "launches", "autotune", "inductor", "inline"),
    "triton.runtime.interpreter": ("interpreter",),
}


def install(tracer: Tracer) -> None:
    if tracer.recording and tracer.settings.gpu_faults == "dump":
        from triton_trace.hooks import core_dumps

        guard.call(core_dumps.enable, tracer.settings.dir, tracer.patches.set_variable)
    groups = [_COMPILE_HOOKS, _RECORDING_HOOKS] if tracer.recording else [_COMPILE_HOOKS]
    for trigger in dict.fromkeys(trigger for group in groups for trigger in group):
        _install_later(tracer, trigger, [name for group in groups for name in group.get(trigger, ())])


def _install_later(tracer: Tracer, trigger: str, names: list[str]) -> None:
    def install_now(_: object) -> None:
        for name in names:
            if name != "inline" or tracer.settings.passes == "inline":
                _install(tracer, name)
        guard.warn_of_unsupported(f"Triton {getattr(sys.modules.get('triton'), '__version__', 'of unknown version')}")

    tracer.patches.when_imported(trigger, install_now)


@guard.guarded
def _install(tracer: Tracer, name: str) -> None:
    hook = importlib.import_module(f"{__name__}.{name}")
    try:
        hook.install(tracer)
    except (AttributeError, ImportError, KeyError) as error:  # what it attaches to is not there in this version
        guard.unsupported(f"{name.replace('_', ' ')} ({error})")
