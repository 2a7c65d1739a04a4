"""Counts every kernel launch and times a sample of them.

counting.py is the fast path. A launch that needs more than a count goes to recorder.py, which times it through
timers.py and keeps the results in log.py.
"""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from triton_trace.hooks.launches import kernels
from triton_trace.hooks.launches.recorder import Recorder

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer

_recorders: weakref.WeakValueDictionary[int, Recorder] = weakref.WeakValueDictionary()


def recorder_of(tracer: Tracer) -> Recorder:
    """The tracer's recorder. It exists with TIMING=off too, but then no launch reaches it."""
    return _recorders.get(id(tracer)) or _recorders.setdefault(id(tracer), Recorder(tracer))


def install(tracer: Tracer) -> None:
    if tracer.settings.timing == "off":
        return
    recorder = recorder_of(tracer)
    kernels.install(tracer, recorder)
    tracer.on_flush(recorder.flush)
    tracer.on_exit(recorder.close)
    tracer.on_fork(recorder.after_fork)
    tracer.compiles.gone_listeners.append(recorder.retire)

    def install_graphs(module: Any) -> None:
        from triton_trace.hooks.launches import graphs

        graphs.install(tracer, recorder, module.CUDAGraph)

    tracer.patches.when_imported("torch.cuda.graphs", install_graphs)
    if tracer.settings.timing == "exact":
        from triton_trace.hooks.launches import profilers

        profilers.install(tracer, recorder)
