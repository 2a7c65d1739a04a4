"""Hooks Helion's search, which compiles in forked children and benchmarks in a spawned one."""

from typing import Any

from triton_trace.base import clock
from triton_trace.hooks.autotune.tuning import Candidate, Tuning, record_tuning
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.launches import recorder_of
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer) -> None:
    recorder = recorder_of(tracer)

    def search(call: Call) -> Steps:
        tuning, start_ns = Tuning(), clock.now_ns()
        with recorder.benchmarking(), compiles_of(tracer).with_attributes(tuning.compile_attributes):
            yield
        name = getattr(getattr(call.args[0].kernel, "kernel", None), "name", None)
        if call.error is None and name is not None and tracer.settings.traces(kernel := f"_helion_{name}"):
            tuning.candidates.append(winner := Candidate({"kwargs": dict(call.result)}, start_ns))
            record_tuning(tracer, tuning.spans(tuner="helion", kernel=kernel, key="", winner=winner))

    def watch_jobs(module: Any) -> None:
        for name in vars(module).keys() & {"BenchmarkJob", "AccuracyCheckJob"}:
            tracer.patches.watch(getattr(module, name), "__call__", recorder.count_apart)

    when_imported = tracer.patches.when_imported
    when_imported(
        "helion.autotuner.base_search", lambda module: tracer.patches.watch(module.BaseSearch, "autotune", search)
    )
    when_imported("helion.autotuner.benchmark_job", watch_jobs)
