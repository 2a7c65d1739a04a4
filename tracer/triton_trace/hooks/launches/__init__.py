"""Counts every launch, and times some."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from triton_trace.hooks.launches import graphs, kernels, profilers
from triton_trace.hooks.launches.recorder import Recorder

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
    tracer.patches.when_imported("torch.cuda.graphs", lambda module: graphs.install(tracer, recorder, module.CUDAGraph))
    if tracer.settings.timing == "exact":
        profilers.install(tracer, recorder)
