"""Hooks `triton.autotune`. It only observes: the configs, their order, the times and the choice are Triton's."""

import sys
import threading
from typing import Any

from triton_trace.base import clock
from triton_trace.base.guard import guarded, hide_frames
from triton_trace.hooks.autotune.tuning import Candidate, Tuning, describe_config
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import OpenCompile, compiles_of, facts
from triton_trace.hooks.launches import recorder_of
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer
from triton_trace_proto.names import compiles as names


class _OpenTuning:
    """An autotuning in progress. It is decided once the autotuner's cache holds a new choice."""

    def __init__(self, tuner: Any) -> None:
        self.tuner = tuner
        self.tuning = Tuning()
        self._choices_at_start = self._count_choices()

    @property
    def is_decided(self) -> bool:
        return self._count_choices() > self._choices_at_start

    def _count_choices(self) -> int:
        """Counts the autotuner's cached choices. It is 0 for a subclass that keeps them elsewhere."""
        return len(self.tuner.cache) if isinstance(self.tuner.cache, dict) else 0


class _Thread(threading.local):
    candidate: Candidate | None = None


class _AutotuneHook:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._recorder = recorder_of(tracer)
        self._thread = _Thread()
        self._open: dict[tuple[int, int], _OpenTuning] = {}  # by thread and autotuner
        tracer.on_fork(self._open.clear)

    def trace_run(self, original: Function) -> Function:
        opened, finish = self._open, self._finish

        def run(*args: Any, **kwargs: Any) -> Any:  # every launch of a tuned kernel comes through here
            try:
                kernel = original(*args, **kwargs)
            except BaseException as error:
                if opened:
                    finish(args[0], None)
                hide_frames(error)
                raise
            if opened:
                finish(args[0], kernel)
            return kernel

        return run

    def bench(self, call: Call) -> Steps:
        tuner = call.args[0]
        tuning = self._tuning(tuner)
        tuning.candidates.append(candidate := Candidate(describe_config(call.kwargs["config"])))
        post_hook, outer = tuner.post_hook, self._thread.candidate
        is_shared = getattr(post_hook, "__globals__", None) is globals()  # another thread is benchmarking it

        # _bench swallows the error, and passes it only to this hook.
        def record_error(*args: Any, **kwargs: Any) -> Any:
            self._set_error(self._thread.candidate, kwargs.get("exception"))
            return post_hook(*args, **kwargs)

        with (
            self._recorder.benchmarking() as benchmark,
            compiles_of(self._tracer).with_attributes({names.AUTOTUNE_ID: tuning.id}),
        ):
            self._thread.candidate = candidate
            if not is_shared:
                tuner.post_hook = record_error
            try:
                yield
            finally:
                self._thread.candidate = outer
                if tuner.post_hook is record_error:
                    tuner.post_hook = post_hook
        candidate.end_ns = clock.now_ns()
        candidate.compile = candidate.compile or benchmark.launched
        self._set_error(candidate, call.error)
        candidate.set_time(call.result)

    def check_disk_cache(self, call: Call) -> Steps:
        tuner = call.args[0]
        tuning = self._tuning(tuner)
        yield
        if call.error is None and not tuning.candidates:
            tuning.cached = True
            for config, timing in tuner.configs_timings.items():
                tuning.candidate(describe_config(config)).set_time(timing)

    def on_compile_end(self, compile: OpenCompile) -> None:
        if self._thread.candidate is not None and compile.recorded:
            self._thread.candidate.compile = compile.ref

    def finish_decided(self, thread: int | None = None) -> None:
        """Records the decided autotunings that are still open, as happens when a subclass overrides `run`."""
        for place, opened in list(self._open.items()):
            if thread in (None, place[0]) and opened.is_decided:
                self._record(self._open.pop(place, None), None)

    def _tuning(self, tuner: Any) -> Tuning:
        self.finish_decided(threading.get_ident())
        return self._open.setdefault((threading.get_ident(), id(tuner)), _OpenTuning(tuner)).tuning

    @guarded
    def _set_error(self, candidate: Candidate | None, error: BaseException | None) -> None:
        if candidate is None or error is None:
            return
        candidate.set_error(error)
        # A kernel that failed to load for an earlier key is not compiled again, and shows only in the traceback.
        entry = error.__traceback__
        while entry is not None and candidate.compile is None:
            if entry.tb_frame.f_code.co_name == "run":
                kernel = entry.tb_frame.f_locals.get("kernel")
                if isinstance(kernel, compat.compiler_module().CompiledKernel):
                    candidate.compile = compiles_of(self._tracer).ref_of(kernel)
            entry = entry.tb_next

    @guarded
    def _finish(self, tuner: Any, kernel: Any) -> None:
        thread = threading.get_ident()
        self._record(self._open.pop((thread, id(tuner)), None), kernel)
        self.finish_decided(thread)
        if self._thread.candidate is None:  # what is left will never be decided, and would slow every tuned launch
            for place in [place for place in list(self._open) if place[0] == thread]:
                self._open.pop(place, None)

    def _record(self, opened: _OpenTuning | None, kernel: Any) -> None:
        if opened is None or not opened.tuning.candidates:
            return
        tuner, key, winner = opened.tuner, "", None
        if not self._tracer.settings.traces(name := tuner.base_fn.__name__):
            return
        if opened.is_decided:
            values, config = next(reversed(tuner.cache.items()))
            key, winner = _describe_key(tuner.keys, values), opened.tuning.candidate(describe_config(config))
            if winner.compile is None and isinstance(kernel, compat.compiler_module().CompiledKernel):
                winner.compile = compiles_of(self._tracer).ref_of(kernel)
        self._tracer.record_spans(opened.tuning.spans(tuner="triton", kernel=name, key=key, winner=winner))


def _describe_key(names: list[str], values: tuple[Any, ...]) -> str:
    """Formats an autotuning key: the values of the `key` arguments that were passed, then every tensor's dtype."""
    named = len(values) >= len(names) and not any(_is_dtype(value) for value in values[: len(names)])
    labels = [f"{name}=" for name in names] if named else []
    texts = [value if isinstance(value, str) else facts.text_of(value) for value in values]
    return ", ".join((labels[i] if i < len(labels) else "") + text for i, text in enumerate(texts))


def _is_dtype(value: object) -> bool:
    return isinstance(value, str) and value.startswith("torch.")


def install(tracer: Tracer) -> None:
    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner
    hook = _AutotuneHook(tracer)
    tracer.patches.wrap(autotuner, "run", hook.trace_run, hot=True)
    tracer.patches.watch(autotuner, "_bench", hook.bench)
    tracer.patches.watch(autotuner, "check_disk_cache", hook.check_disk_cache)
    compiles_of(tracer).end_listeners.append(hook.on_compile_end)
    tracer.on_flush(hook.finish_decided)
    tracer.on_exit(hook.finish_decided)
