"""Hooks max-autotune's choice between templates and library calls."""

import weakref
from typing import Any

from triton_trace.base import clock
from triton_trace.hooks.autotune.tuning import Candidate, Tuning, record_tuning
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.launches import recorder_of
from triton_trace.recording.context import allowed
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer


class Templates:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._recorder = recorder_of(tracer)
        self._tunings: weakref.WeakKeyDictionary[Any, Tuning] = weakref.WeakKeyDictionary()  # by choice

    def install(self, module: Any) -> None:
        self._tracer.patches.watch(module.TritonTemplateCaller, "benchmark", self._benchmark)
        self._tracer.patches.watch(module.TritonTemplateCaller, "precompile", self._precompile)
        self._tracer.patches.watch(module.AlgorithmSelectorCache, "make_precompile_fn", self._begin)
        self._tracer.patches.watch(module.AlgorithmSelectorCache, "log_results", self._finish)

    def _begin(self, call: Call) -> Steps:
        tuning = Tuning()
        for choice in call.argument(1, "choices"):
            self._tunings[choice] = tuning
        with compiles_of(self._tracer).with_attributes(tuning.compile_attributes):
            yield

    def _precompile(self, call: Call) -> Steps:
        tuning, candidate = self._tuning_and_candidate(call.args[0])
        compiles = compiles_of(self._tracer)
        # It runs on a thread of Inductor's pool.
        with compiles.with_attributes(tuning.compile_attributes), compiles.on_behalf_of(tuning.caller), allowed():
            yield
        if call.error is not None:
            candidate.set_error(call.error)

    def _benchmark(self, call: Call) -> Steps:
        tuning, candidate = self._tuning_and_candidate(call.args[0])
        candidate.start_ns = clock.now_ns()
        with (
            self._recorder.benchmarking() as benchmark,
            compiles_of(self._tracer).with_attributes(tuning.compile_attributes),
        ):
            yield
        candidate.end_ns, candidate.compile = clock.now_ns(), benchmark.launched
        if call.error is not None:
            candidate.set_error(call.error)

    def _tuning_and_candidate(self, choice: Any) -> tuple[Tuning, Candidate]:
        tuning = self._tunings.get(choice) or self._tunings.setdefault(choice, Tuning())
        return tuning, tuning.candidate(_describe_choice(choice))

    def _finish(self, call: Call) -> Steps:
        yield
        name, timings = call.argument(0, "name"), call.argument(2, "timings")
        if not timings or not self._tracer.settings.traces(name):
            return
        tuning = next((self._tunings[choice] for choice in timings if choice in self._tunings), None) or Tuning()
        for choice, timing in timings.items():
            tuning.candidate(_describe_choice(choice)).set_time(timing)
            self._tunings.pop(choice, None)
        winner = tuning.candidate(_describe_choice(min(timings, key=timings.__getitem__)))
        key = ", ".join("x".join(map(str, node.get_size())) for node in call.argument(1, "input_nodes"))
        record_tuning(self._tracer, tuning.spans(tuner="inductor", kernel=name, key=key, winner=winner))


def _describe_choice(choice: Any) -> dict[str, Any]:
    """Parses a template's description, `BLOCK_M=64, num_warps=4, …`, as a config. A library call has only a name."""
    pairs = (item.partition("=") for item in str(getattr(choice, "description", "")).split(", "))
    kwargs = {name: int(value) if value.isdecimal() else value for name, equals, value in pairs if equals}
    options: dict[str, Any] = {name: kwargs.pop(name) for name in ("num_warps", "num_stages") if name in kwargs}
    return {"choice": str(choice.name), "kwargs": kwargs, **options}
