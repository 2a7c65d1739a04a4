"""The hooks: one module or package for each thing that is hooked, with a function `install(tracer)`.

They run inside the job, so they use only the standard library. Many processes import Triton and never compile, so the
modules that enable() imports only patch. What records is imported at its first use, in guarded code. Both avoid what is
slow to define: dataclasses, enums, compiled patterns, and named tuples where a plain class does as well.
"""

from __future__ import annotations

import importlib
import os
from typing import TYPE_CHECKING

from triton_trace.base import guard

if TYPE_CHECKING:  # core_dumps is imported at interpreter start, which must stay quick
    from triton_trace.recording.tracer import Tracer

# Hook modules, by the module whose import they wait for. on_compile needs the first group; tracing needs both.
_COMPILE_HOOKS = {
    "triton": ("compiles.triton_compile", "compiles.refused_options", "compiles.async_compile"),
    "jax_triton": ("jax",),
}
_RECORDING_HOOKS = {
    "triton": (
        "driver",
        "loads",
        "launches",
        "autotune",
        "inductor",
        "compiles.inline_passes",
        "compiles.skipped_passes",
    ),
    "triton.runtime.interpreter": ("interpreter",),
    "helion": ("helion",),
    "ipykernel": ("notebook",),
}
# For AFTER_WARM=warn and raise. They come last, so that work which they refuse never reaches the others.
_GUARD_HOOKS = {
    "triton": ("after_warm.compiles", "after_warm.autotunings", "after_warm.torch_compile"),
    "helion": ("after_warm.helion",),
}


def install(tracer: Tracer) -> None:
    if tracer.recording and tracer.settings.gpu_faults == "dump":
        from triton_trace.hooks import core_dumps

        guard.call(core_dumps.enable, tracer.settings.dir, tracer.patches.set_variable)
    groups = [_COMPILE_HOOKS, _RECORDING_HOOKS] if tracer.recording else [_COMPILE_HOOKS]
    groups += [_GUARD_HOOKS] if tracer.settings.after_warm != "record" else []
    for trigger in dict.fromkeys(trigger for group in groups for trigger in group):
        _install_after_import(tracer, trigger, [name for group in groups for name in group.get(trigger, ())])


def _install_after_import(tracer: Tracer, trigger: str, names: list[str]) -> None:
    def install_now(_: object) -> None:
        for name in names:
            if _is_wanted(tracer, name):
                _install(tracer, name)
        guard.warn_of_unsupported(trigger.partition(".")[0])

    tracer.patches.when_imported(trigger, install_now)


def _is_wanted(tracer: Tracer, name: str) -> bool:
    if name == "compiles.skipped_passes":
        return "_TRITON_TRACE_SKIP_PLAN" in os.environ  # spelled out, so that other jobs import nothing for it
    return name != "compiles.inline_passes" or tracer.settings.passes == "inline"


@guard.guarded
def _install(tracer: Tracer, name: str) -> None:
    hook = importlib.import_module(f"{__name__}.{name}")
    try:
        hook.install(tracer)
    except (AttributeError, ImportError, KeyError) as error:  # what it attaches to is not there in this version
        guard.unsupported(f"{name.rpartition('.')[2].replace('_', ' ')} ({error})")
