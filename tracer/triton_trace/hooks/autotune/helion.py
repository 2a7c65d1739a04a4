"""Hooks Helion's search, which compiles in forked children and benchmarks in a spawned one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from triton_trace.base import clock
from triton_trace.hooks.autotune.tuning import Trial, Tuning
from triton_trace.hooks.launches import recorder_of
from triton_trace.hooks.watching import Call, Steps, watch
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    recorder = recorder_of(tracer)

    def search(call: Call) -> Steps:
        tuning, start_ns = Tuning(), clock.now_ns()
        with recorder.benchmarking(), tracer.compiles.context({names.AUTOTUNE_ID: tuning.id}):
            yield
        name = getattr(getattr(call.args[0].kernel, "kernel", None), "name", None)
        if call.error is None and name is not None and tracer.settings.traces(kernel := f"_helion_{name}"):
            tuning.trials.append(winner := Trial({"kwargs": dict(call.result)}, start_ns))
            tracer.record_spans(tuning.spans(tuner="helion", kernel=kernel, key="", winner=winner))

    def watch_jobs(module: Any) -> None:
        for name in vars(module).keys() & {"BenchmarkJob", "AccuracyCheckJob"}:
            watch(tracer, getattr(module, name), "__call__", recorder.count_apart)

    when_imported = tracer.patches.when_imported
    when_imported("helion.autotuner.base_search", lambda module: watch(tracer, module.BaseSearch, "autotune", search))
    when_imported("helion.autotuner.benchmark_job", watch_jobs)
