"""Hooks `CachingAutotuner`: each of Inductor's kernels is one, which compiles its configs and keeps the best."""

import math
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from triton_trace.base import clock
from triton_trace.hooks.autotune.tuning import Tuning, describe_config, record_tuning
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.inductor.launchers import Launchers, kernel_of
from triton_trace.hooks.inductor.origins import Origins
from triton_trace.hooks.launches import recorder_of
from triton_trace.recording import callers
from triton_trace.recording.patches import Call, Steps
from triton_trace.recording.tracer import Tracer

_GENERATED_MODULES = "torch._inductor.runtime.compile_tasks."


class Tuners:
    """Records the autotunings of Inductor's kernels. Each watcher is named after the method that it watches."""

    def __init__(self, tracer: Tracer, launchers: Launchers, origins: Origins) -> None:
        self._tracer = tracer
        self._recorder = recorder_of(tracer)
        self._launchers = launchers
        self._origins = origins
        self.open: weakref.WeakKeyDictionary[Any, Tuning] = weakref.WeakKeyDictionary()

    def install(self, heuristics: Any) -> None:
        tuner_class = heuristics.CachingAutotuner
        for tuner in _existing_tuners(tuner_class):
            self._launchers.attach_later(tuner, self._record_origins)
        self._tracer.patches.watch(tuner_class, "precompile", self._precompile)
        self._tracer.patches.watch(tuner_class, "_precompile_config", self._precompile_config)
        self._tracer.patches.watch(tuner_class, "bench", self._bench)
        self._tracer.patches.watch(tuner_class, "autotune_to_one_config", self._autotune_to_one_config)
        self._tracer.patches.watch(tuner_class, "coordinate_descent_tuning", self._coordinate_descent)
        if hasattr(tuner_class, "_combo_sequential_autotune"):  # from 2.13
            self._tracer.patches.watch(tuner_class, "_combo_sequential_autotune", self._coordinate_descent)

    def _precompile(self, call: Call) -> Steps:
        tuner = call.args[0]
        had_launchers = bool(tuner.launchers)
        for result in tuner.compile_results:
            self._launchers.ref_of(result.kernel, tuner)
        yield
        if call.error is not None:
            self._finish(tuner, None)
        if not tuner.launchers or had_launchers:  # the first, in a worker
            return
        self._record_origins(tuner)
        for launcher in tuner.launchers:
            if launcher.store_cubin and (ref := self._launchers.ref_of(kernel_of(launcher))) is not None:
                self._recorder.log.stats_of(ref, ref.kernel).complete = False  # C++ will launch it
        loaded = [launcher.config for launcher in tuner.launchers]
        for result in tuner.compile_results if len(tuner.compile_results) > 1 else ():
            candidate = self._tuning(tuner).candidate(describe_config(result.config))
            candidate.compile = self._launchers.ref_of(result.kernel)
            if not any(config is result.config for config in loaded):
                candidate.failure = "it could not be loaded: the GPU has too little of some resource"
        if len(loaded) > 1:
            return
        if (tuner.autotune_cache_info or {}).get("autotune_cache_state") == "hit":
            self._tuning(tuner).cached = True
            self._finish(tuner, tuner.launchers[0])
        elif not _uses_coordinate_descent(tuner):
            self._finish(tuner, tuner.launchers[0])

    def _precompile_config(self, call: Call) -> Steps:
        tuner = call.args[0]
        # `configs` is None once those given are compiled: a later one is a variant to try beside them.
        if tuner.configs is not None and len(tuner.configs) == 1 and not _uses_coordinate_descent(tuner):
            return
        tuning = self._tuning(tuner)
        candidate = tuning.candidate(describe_config(call.argument(1, "cfg")))
        with compiles_of(self._tracer).with_attributes(tuning.compile_attributes):
            yield
        candidate.end_ns = clock.now_ns()
        if call.error is None:
            candidate.compile = self._launchers.ref_of(call.result.kernel)
        else:
            candidate.set_error(call.error)

    def _bench(self, call: Call) -> Steps:
        tuner, launcher, start_ns = call.args[0], call.argument(1, "launcher"), clock.now_ns()
        with self._recorder.benchmarking() as benchmark:
            yield
        candidate = self._tuning(tuner).candidate(describe_config(launcher.config))
        candidate.start_ns, candidate.end_ns = start_ns, clock.now_ns()
        candidate.compile = benchmark.launched or self._launchers.ref_of(kernel_of(launcher), tuner)
        if call.error is not None:
            candidate.set_error(call.error)
        elif call.result == math.inf and launcher.n_spills and benchmark.launched is None:
            candidate.failure = f"skipped, since it spills {launcher.n_spills} registers"
        candidate.set_time(call.result)

    def _autotune_to_one_config(self, call: Call) -> Steps:
        tuner = call.args[0]
        self._tuning(tuner).caller = callers.caller()  # the first launch pays, not the code that compiled the configs
        yield
        if call.error is not None:
            self._recorder.autotuning_raised(call.error)
            self._finish(tuner, None)
        elif not _uses_coordinate_descent(tuner):
            self._finish(tuner, tuner.launchers[0])

    def _coordinate_descent(self, call: Call) -> Steps:
        tuner = call.args[0]
        yield
        if tuner in self.open:
            self._finish(tuner, call.result)
            if call.result is not None and (ref := self._launchers.ref_of(kernel_of(call.result))) is not None:
                self._origins.record(tuner, ref)

    def _tuning(self, tuner: Any) -> Tuning:
        return self.open.get(tuner) or self.open.setdefault(tuner, Tuning())

    def _record_origins(self, tuner: Any) -> None:
        for launcher in tuner.launchers:
            if (ref := self._launchers.ref_of(kernel_of(launcher), tuner)) is not None:
                self._origins.record(tuner, ref)

    def _finish(self, tuner: Any, launcher: Any) -> None:
        tuning, winner, kernel = self.open.pop(tuner, None), None, tuner.fn.__name__
        if tuning is None or not self._tracer.settings.traces(kernel):
            return
        if launcher is not None:
            winner = tuning.candidate(describe_config(launcher.config))
            winner.compile = self._launchers.ref_of(kernel_of(launcher), tuner)
        if tuning.cached or len(tuning.candidates) > 1:
            key = ", ".join(f"{axis}={size}" for axis, size in (tuner.size_hints or {}).items())
            record_tuning(self._tracer, tuning.spans(tuner="inductor", kernel=kernel, key=key, winner=winner))


def _uses_coordinate_descent(tuner: Any) -> bool:
    return bool(tuner.inductor_meta.get("coordinate_descent_tuning"))


def _existing_tuners(tuner_class: type) -> Iterator[Any]:
    """Yields the autotuners of graphs that were compiled before tracing began."""
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    modules = [module for name, module in list(sys.modules.items()) if name.startswith(_GENERATED_MODULES)]
    seen = set()
    for module in [*modules, *getattr(cache, "modules", ())]:
        for value in list(vars(module).values()):
            is_multi = type(value).__name__.endswith("MultiKernelCall")
            for tuner in value._kernels if is_multi else (value,):
                if issubclass(type(tuner), tuner_class) and id(tuner) not in seen:
                    seen.add(id(tuner))
                    yield tuner
