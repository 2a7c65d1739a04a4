"""Counts every launch, and times some."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING

from triton_trace.hooks.launches import graphs, kernels
from triton_trace.hooks.launches.exact import ExactTimer
from triton_trace.hooks.launches.recorder import Recorder
from triton_trace.hooks.watching import Call, Steps, Watcher, watch

if TYPE_CHECKING:
    from triton_trace.tracer import Tracer

_recorders: weakref.WeakValueDictionary[int, Recorder] = weakref.WeakValueDictionary()


def recorder_of(tracer: Tracer) -> Recorder:
    """With TIMING=off there is one too, which no launch reaches."""
    return _recorders.get(id(tracer)) or _recorders.setdefault(id(tracer), Recorder(tracer))


def install(tracer: Tracer) -> None:
    if tracer.settings.timing == "off":
        return
    recorder = recorder_of(tracer)
    kernels.install(tracer, recorder)
    tracer.on_flush(recorder.flush)
    tracer.on_exit(recorder.close)
    tracer.on_fork(recorder.after_fork)
    when_imported = tracer.patches.when_imported
    when_imported("torch.cuda.graphs", lambda module: graphs.install(tracer, recorder, module.CUDAGraph))
    if tracer.settings.timing != "exact":
        return

    def before(action: Callable[[ExactTimer], None]) -> Watcher:
        def watcher(_: Call) -> Steps:
            with recorder.lock:
                assert recorder.exact is not None
                action(recorder.exact)
            yield

        return watcher

    give_way, detach = before(ExactTimer.give_way), before(ExactTimer.detach)
    when_imported("torch.autograd.profiler", lambda module: watch(tracer, module, "_prepare_profiler", give_way))
    when_imported("triton.profiler.profile", lambda module: watch(tracer, module.libproton, "start", detach))
