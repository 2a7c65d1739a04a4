"""Inductor's other benchmarks, above all max-autotune's choice between matmul templates and library calls."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING, Any

from triton_trace.base import clock
from triton_trace.hooks.autotune.tuning import Trial, Tuning
from triton_trace.hooks.launches import recorder_of
from triton_trace.hooks.watching import Call, Steps, watch
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer


class Templates:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._recorder = recorder_of(tracer)
        self._tunings: weakref.WeakKeyDictionary[Any, Tuning] = weakref.WeakKeyDictionary()  # by choice

    def install(self, module: Any) -> None:
        watch(self._tracer, module.TritonTemplateCaller, "benchmark", self._benchmark)
        watch(self._tracer, module.TritonTemplateCaller, "precompile", self._precompile)
        watch(self._tracer, module.AlgorithmSelectorCache, "make_precompile_fn", self._begin)
        watch(self._tracer, module.AlgorithmSelectorCache, "log_results", self._finish)

    def install_fusion(self, module: Any) -> None:
        watch(self._tracer, module.TritonScheduling, "benchmark_codegened_module", self._recorder.count_apart)
        watch(self._tracer, module.TritonScheduling, "benchmark_combo_kernel", self._recorder.count_apart)

    def install_wrapper(self, module: Any) -> None:
        watch(self._tracer, module.PythonWrapperCodegen, "generate_and_run_autotune_block", self._recorder.count_apart)

    def install_subgraphs(self, module: Any) -> None:
        watch(self._tracer, module.SubgraphChoiceCaller, "benchmark", self._recorder.count_apart)

    def install_multi_kernel(self, module: Any) -> None:
        watch(self._tracer, module.MultiKernelCall, "benchmark_sub_kernels", self._recorder.count_apart)

    def _begin(self, call: Call) -> Steps:
        tuning = Tuning()
        for choice in call.argument(1, "choices"):
            self._tunings[choice] = tuning
        with self._tracer.compiles.context({names.AUTOTUNE_ID: tuning.id}):
            yield

    def _precompile(self, call: Call) -> Steps:
        tuning, trial = self._trial(call.args[0])
        with self._tracer.compiles.context({names.AUTOTUNE_ID: tuning.id}):
            yield
        if call.error is not None:
            trial.set_error(call.error)

    def _benchmark(self, call: Call) -> Steps:
        tuning, trial = self._trial(call.args[0])
        trial.start_ns = clock.now_ns()
        with self._recorder.benchmarking() as benchmark, self._tracer.compiles.context({names.AUTOTUNE_ID: tuning.id}):
            yield
        trial.end_ns, trial.compile = clock.now_ns(), benchmark.launched
        if call.error is not None:
            trial.set_error(call.error)

    def _trial(self, choice: Any) -> tuple[Tuning, Trial]:
        tuning = self._tunings.get(choice) or self._tunings.setdefault(choice, Tuning())
        return tuning, tuning.trial(_describe(choice))

    def _finish(self, call: Call) -> Steps:
        yield
        name, timings = call.argument(0, "name"), call.argument(2, "timings")
        if not timings or not self._tracer.settings.traces(name):
            return
        tuning = next((self._tunings[choice] for choice in timings if choice in self._tunings), None) or Tuning()
        for choice, timing in timings.items():
            tuning.trial(_describe(choice)).set_time(timing)
            self._tunings.pop(choice, None)
        winner = tuning.trial(_describe(min(timings, key=timings.__getitem__)))
        key = ", ".join("x".join(map(str, node.get_size())) for node in call.argument(1, "input_nodes"))
        self._tracer.record_spans(tuning.spans(tuner="inductor", kernel=name, key=key, winner=winner))


def _describe(choice: Any) -> dict[str, Any]:
    """A template's description reads `BLOCK_M=64, num_warps=4, …`. A library call has only its name."""
    pairs = (item.partition("=") for item in str(getattr(choice, "description", "")).split(", "))
    kwargs = {name: int(value) if value.isdecimal() else value for name, equals, value in pairs if equals}
    options: dict[str, Any] = {name: kwargs.pop(name) for name in ("num_warps", "num_stages") if name in kwargs}
    return {"choice": str(choice.name), "kwargs": kwargs, **options}
