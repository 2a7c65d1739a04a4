"""Hooks `CachingAutotuner`: each of Inductor's kernels is one, which compiles its configs and keeps the best."""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from triton_trace.base import clock
from triton_trace.hooks.autotune.tuning import Tuning, describe_config
from triton_trace.hooks.inductor.launchers import Launchers, kernel_of
from triton_trace.hooks.inductor.origins import Origins
from triton_trace.hooks.launches import recorder_of
from triton_trace.hooks.watching import Call, Steps, watch
from triton_trace_proto.names import compiles as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer

_GENERATED_MODULES = "torch._inductor.runtime.compile_tasks."


class Tuners:
    def __init__(self, tracer: Tracer, launchers: Launchers, origins: Origins) -> None:
        self._tracer = tracer
        self._recorder = recorder_of(tracer)
        self._launchers = launchers
        self._origins = origins
        self.open: weakref.WeakKeyDictionary[Any, Tuning] = weakref.WeakKeyDictionary()

    def install(self, heuristics: Any) -> None:
        tuner_class = heuristics.CachingAutotuner
        for tuner in _existing(tuner_class):
            self._launchers.attach_later(tuner, self._record_origins)
        watch(self._tracer, tuner_class, "precompile", self._precompile)
        watch(self._tracer, tuner_class, "_precompile_config", self._compile_config)
        watch(self._tracer, tuner_class, "bench", self._bench)
        watch(self._tracer, tuner_class, "autotune_to_one_config", self._choose)
        watch(self._tracer, tuner_class, "coordinate_descent_tuning", self._descend)
        if hasattr(tuner_class, "_combo_sequential_autotune"):  # from 2.13
            watch(self._tracer, tuner_class, "_combo_sequential_autotune", self._descend)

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
            trial = self._tuning(tuner).trial(describe_config(result.config))
            trial.compile = self._launchers.ref_of(result.kernel)
            if not any(config is result.config for config in loaded):
                trial.failure = "it could not be loaded: the GPU has too little of some resource"
        if len(loaded) > 1:
            return
        if (tuner.autotune_cache_info or {}).get("autotune_cache_state") == "hit":
            self._tuning(tuner).cached = True
            self._finish(tuner, tuner.launchers[0])
        elif not _descends(tuner):
            self._finish(tuner, tuner.launchers[0])

    def _compile_config(self, call: Call) -> Steps:
        tuner = call.args[0]
        # `configs` is None once those given are compiled: a later one is a variant to try beside them.
        if tuner.configs is not None and len(tuner.configs) == 1 and not _descends(tuner):
            return
        tuning = self._tuning(tuner)
        trial = tuning.trial(describe_config(call.argument(1, "cfg")))
        with self._tracer.compiles.context({names.AUTOTUNE_ID: tuning.id}):
            yield
        trial.end_ns = clock.now_ns()
        if call.error is None:
            trial.compile = self._launchers.ref_of(call.result.kernel)
        else:
            trial.set_error(call.error)

    def _bench(self, call: Call) -> Steps:
        tuner, launcher, start_ns = call.args[0], call.argument(1, "launcher"), clock.now_ns()
        with self._recorder.benchmarking() as benchmark:
            yield
        trial = self._tuning(tuner).trial(describe_config(launcher.config))
        trial.start_ns, trial.end_ns = start_ns, clock.now_ns()
        trial.compile = benchmark.launched or self._launchers.ref_of(kernel_of(launcher), tuner)
        if call.error is not None:
            trial.set_error(call.error)
        elif call.result == math.inf and launcher.n_spills and benchmark.launched is None:
            trial.failure = f"skipped, since it spills {launcher.n_spills} registers"
        trial.set_time(call.result)

    def _choose(self, call: Call) -> Steps:
        tuner = call.args[0]
        yield
        if call.error is not None:
            self._finish(tuner, None)
        elif not _descends(tuner):
            self._finish(tuner, tuner.launchers[0])

    def _descend(self, call: Call) -> Steps:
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
            winner = tuning.trial(describe_config(launcher.config))
            winner.compile = self._launchers.ref_of(kernel_of(launcher), tuner)
        if tuning.cached or len(tuning.trials) > 1:
            key = ", ".join(f"{axis}={size}" for axis, size in (tuner.size_hints or {}).items())
            self._tracer.record_spans(tuning.spans(tuner="inductor", kernel=kernel, key=key, winner=winner))


def _descends(tuner: Any) -> bool:
    return bool(tuner.inductor_meta.get("coordinate_descent_tuning"))


def _existing(tuner_class: type) -> Iterator[Any]:
    """The kernels of graphs that were compiled before tracing began."""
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
