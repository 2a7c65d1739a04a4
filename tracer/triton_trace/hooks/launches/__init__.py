"""Counts every kernel launch and times a sample of them.

counting.py is the fast path. A launch that needs more than a count goes to recorder.py, which times it through
timers.py and keeps the results in log.py. history.py has the latest launches, which faults.py reports after a fault.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.launches import kernels
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.hooks.launches.recorder import Recorder


def recorder_of(tracer: Tracer) -> Recorder:
    """The tracer's recorder. It exists with TIMING=off too, but then no launch reaches it."""
    return tracer.shared(_start_recorder)


def _start_recorder(tracer: Tracer) -> Recorder:
    """Imports the recorder when it is first needed, since that would be a quarter of the time of `enable()`."""
    from triton_trace.hooks.launches.recorder import Recorder

    recorder = Recorder(tracer)
    tracer.on_fork(recorder.after_fork)
    return recorder


def install(tracer: Tracer) -> None:
    if tracer.settings.gpu_faults != "off":
        tracer.patches.when_imported("torch", lambda torch: _hook_torch_errors(tracer, torch))
    if tracer.settings.timing == "off":
        return
    compiles = compiles_of(tracer)
    kernels.install(tracer, lambda: recorder_of(tracer))

    def flush() -> None:
        if tracer.has_shared(_start_recorder):
            recorder_of(tracer).flush()

    def close() -> None:
        if tracer.has_shared(_start_recorder) or compiles.known:  # one that was never launched gets its count of 0
            recorder_of(tracer).close()

    tracer.on_flush(flush)
    tracer.on_exit(close)
    compiles.gone_listeners.append(lambda refs: recorder_of(tracer).retire(refs))

    def install_graphs(module: Any) -> None:
        from triton_trace.hooks.launches import graphs

        graphs.install(tracer, lambda: recorder_of(tracer), module.CUDAGraph)

    tracer.patches.when_imported("torch.cuda.graphs", install_graphs)
    if tracer.settings.timing == "exact":
        from triton_trace.hooks.launches import profilers

        profilers.install(tracer, recorder_of(tracer))


def _hook_torch_errors(tracer: Tracer, torch: Any) -> None:
    """Journals a fault as torch makes its exception, since the process may abort before any exit handler runs."""

    @guarded
    def check_for_fault() -> None:
        recorder_of(tracer).check_for_fault()

    def make_wrapper(original: Function) -> Function:
        def __init__(error: BaseException, *args: object, **kwargs: object) -> None:
            original(error, *args, **kwargs)
            check_for_fault()

        return __init__

    if hasattr(torch, "AcceleratorError"):  # from 2.8
        tracer.patches.wrap(torch.AcceleratorError, "__init__", make_wrapper)
