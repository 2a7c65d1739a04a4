"""Counts every kernel launch and times a sample of them.

counting.py is the fast path. A launch that needs more than a count goes to recorder.py, which times it through
timers.py and keeps the results in log.py. history.py has the latest launches, which faults.py reports after a fault.
"""

from __future__ import annotations

from typing import Any

from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.launches import kernels
from triton_trace.hooks.launches.recorder import Recorder
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


def recorder_of(tracer: Tracer) -> Recorder:
    """The tracer's recorder. It exists with TIMING=off too, but then no launch reaches it."""
    return tracer.shared(Recorder)


def install(tracer: Tracer) -> None:
    recorder = recorder_of(tracer)
    tracer.on_fork(recorder.after_fork)
    if tracer.settings.gpu_faults != "off":
        tracer.patches.when_imported("torch", lambda torch: _hook_torch_errors(tracer, recorder, torch))
    if tracer.settings.timing == "off":
        return
    kernels.install(tracer, recorder)
    tracer.on_flush(recorder.flush)
    tracer.on_exit(recorder.close)
    compiles_of(tracer).gone_listeners.append(recorder.retire)

    def install_graphs(module: Any) -> None:
        from triton_trace.hooks.launches import graphs

        graphs.install(tracer, recorder, module.CUDAGraph)

    tracer.patches.when_imported("torch.cuda.graphs", install_graphs)
    if tracer.settings.timing == "exact":
        from triton_trace.hooks.launches import profilers

        profilers.install(tracer, recorder)


def _hook_torch_errors(tracer: Tracer, recorder: Recorder, torch: Any) -> None:
    """Journals a fault as torch makes its exception, since the process may abort before any exit handler runs."""

    def make_wrapper(original: Function) -> Function:
        def __init__(error: BaseException, *args: object, **kwargs: object) -> None:
            original(error, *args, **kwargs)
            recorder.check_for_fault()

        return __init__

    if hasattr(torch, "AcceleratorError"):  # from 2.8
        tracer.patches.wrap(torch.AcceleratorError, "__init__", make_wrapper)
