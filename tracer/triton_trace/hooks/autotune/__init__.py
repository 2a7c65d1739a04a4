"""Hooks `triton.autotune`. It only observes: the configs, their order, the times and the choice are Triton's."""

from __future__ import annotations

import contextlib
import sys
import threading
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any

from triton_trace.base import clock
from triton_trace.base.guard import guarded, hide_frames
from triton_trace.hooks.compat import compiler as compat
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.launches import recorder_of
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.hooks.autotune.open_tuning import OpenTuning
    from triton_trace.hooks.autotune.tuning import Candidate
    from triton_trace.hooks.compiles.open_compile import OpenCompile


class _Thread(threading.local):
    candidate: Candidate | None = None


class AutotuneHook:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._thread = _Thread()
        self._open: dict[tuple[int, int], OpenTuning] = {}  # by thread and autotuner
        self._run_code: CodeType | None = None
        tracer.on_fork(self._open.clear)

    def trace_run(self, original: Function) -> Function:
        opened, finish = self._open, self._finish

        def run(*args: Any, **kwargs: Any) -> Any:  # every launch of a tuned kernel comes through here
            try:
                kernel = original(*args, **kwargs)
            except BaseException as error:
                if opened:
                    finish(args[0], None, error)
                hide_frames(error)
                raise
            if opened:
                finish(args[0], kernel, None)
            return kernel

        self._run_code = run.__code__
        return run

    def prune_configs(self, call: Call) -> Steps:
        tuner = call.args[0]
        if self.run_arguments(tuner) is None:  # `warmup` prunes too, and chooses nothing
            return
        tuning, declared, early_prune = self.tuning(tuner), list(tuner.configs), tuner.early_config_prune
        thread = threading.get_ident()
        after_early_prune = None if early_prune else declared

        def record_result(*args: Any, **kwargs: Any) -> Any:
            nonlocal after_early_prune
            result = early_prune(*args, **kwargs)
            if type(result) in (list, tuple) and threading.get_ident() == thread:
                after_early_prune = list(result)
            return result

        with _replacing(tuner, "early_config_prune", record_result):
            yield
        if isinstance(call.result, (list, tuple)):
            tuning.set_pruned(declared, after_early_prune, call.result)
            if len(call.result) == 1:
                self._attribute_final_compile(tuning)
        else:
            tuning.set_pruned(declared, after_early_prune, after_early_prune or ())

    def bench(self, call: Call) -> Steps:
        tuner = call.args[0]
        tuning = self.tuning(tuner)
        candidate = tuning.begin_benchmark(call.kwargs["config"])
        post_hook, outer = tuner.post_hook, self._thread.candidate

        # _bench swallows the error, and passes it only to this hook.
        def record_error(*args: Any, **kwargs: Any) -> Any:
            self._set_error(self._thread.candidate, kwargs.get("exception"))
            return post_hook(*args, **kwargs)

        with (
            recorder_of(self._tracer).benchmarking() as benchmark,
            compiles_of(self._tracer).with_attributes(tuning.compile_attributes),
            _replacing(tuner, "post_hook", record_error),
        ):
            self._thread.candidate = candidate
            try:
                yield
            finally:
                self._thread.candidate = outer
        candidate.end_ns = clock.now_ns()
        candidate.compile = candidate.compile or benchmark.launched
        if not (tuning.check_for_overlap() and isinstance(call.error, TypeError)):
            self._set_error(candidate, call.error)
        candidate.set_time(call.result)
        sees_launches = self._tracer.settings.timing != "off"
        candidate.ran = benchmark.launched is not None if sees_launches else not (call.error or candidate.failure)

    def check_disk_cache(self, call: Call) -> Steps:
        tuner = call.args[0]
        tuning = self.tuning(tuner)
        tuning.set_looked_up(call.argument(2, "configs"))
        yield
        if call.error is None and not tuning.has_benchmarked:
            tuning.set_cached(tuner.configs_timings)
            if self.run_arguments(tuner) is not None:
                self._attribute_final_compile(tuning)

    def on_compile_end(self, compile: OpenCompile) -> None:
        if self._thread.candidate is not None and compile.recorded:
            self._thread.candidate.compile = compile.ref

    def finish_decided(self, thread: int | None = None) -> None:
        """Records the decided autotunings that are still open, as happens when a subclass overrides `run`."""
        for place, tuning in list(self._open.items()):
            if thread in (None, place[0]) and tuning.has_outlived_its_run and self._open.pop(place, None) is tuning:
                self._record(tuning, None, None)

    def tuning(self, tuner: Any) -> OpenTuning:
        """Returns this thread's open autotuning, and opens one if there is none."""
        from triton_trace.hooks.autotune.open_tuning import OpenTuning

        self.finish_decided(thread := threading.get_ident())
        if (place := (thread, id(tuner))) not in self._open:
            self._open[place] = OpenTuning(tuner, self.run_arguments(tuner))
        return self._open[place]

    def discard(self, tuner: Any) -> None:
        """Forgets this thread's open autotuning, which will not take place."""
        if tuning := self._open.pop((threading.get_ident(), id(tuner)), None):
            tuning.until_recorded.close()

    def run_arguments(self, tuner: Any) -> dict[str, Any] | None:
        """Returns the arguments of this thread's `tuner.run`. Reading its frame costs other launches nothing."""
        frame: FrameType | None = sys._getframe()
        while frame and not (frame.f_code is self._run_code and frame.f_locals["args"][0] is tuner):
            frame = frame.f_back
        if frame is None:
            return None
        passed = dict(zip(tuner.arg_names, frame.f_locals["args"][1:], strict=False)) | frame.f_locals["kwargs"]
        return {name: value for name, value in passed.items() if name in tuner.arg_names}

    def _attribute_final_compile(self, tuning: OpenTuning) -> None:
        """Ties the compile of a choice that was not benchmarked to its autotuning."""
        attributes = compiles_of(self._tracer).with_attributes(tuning.compile_attributes)
        tuning.until_recorded.enter_context(attributes)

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
    def _finish(self, tuner: Any, kernel: Any, error: BaseException | None) -> None:
        thread = threading.get_ident()
        if error is not None:
            recorder_of(self._tracer).autotuning_raised(error)
        if tuning := self._open.get((thread, id(tuner))):
            if self._thread.candidate in tuning.candidates:
                tuning.is_reentered = True
            else:
                self._record(self._open.pop((thread, id(tuner))), kernel, error)
        self.finish_decided(thread)
        if self._thread.candidate is None:  # what is left will never be decided, and would slow every tuned launch
            for place, tuning in list(self._open.items()):
                if place[0] == thread and self.run_arguments(tuning.tuner) is None:
                    self._open.pop(place, None)

    def _record(self, tuning: OpenTuning, kernel: Any, error: BaseException | None) -> None:
        tuning.until_recorded.close()
        if not tuning.candidates or not self._tracer.settings.traces(tuning.tuner.base_fn.__name__):
            return
        winner = tuning.conclude(error)
        if winner and isinstance(kernel, compat.compiler_module().CompiledKernel):
            winner.compile = winner.compile or compiles_of(self._tracer).ref_of(kernel)
            tuning.set_grid(winner, list(recorder_of(self._tracer).history.recent))
        tuning.record(self._tracer, winner)


@contextlib.contextmanager
def _replacing(tuner: Any, name: str, wrapper: Function) -> Iterator[None]:
    """Replaces one of the autotuner's callbacks by `wrapper`, unless it is unset or another thread has wrapped it."""
    original = getattr(tuner, name)
    if original and getattr(original, "__globals__", None) is not globals():
        setattr(tuner, name, wrapper)
    try:
        yield
    finally:
        if getattr(tuner, name) is wrapper:
            setattr(tuner, name, original)


def install(tracer: Tracer) -> None:
    autotuner = sys.modules["triton.runtime.autotuner"].Autotuner
    hook = tracer.shared(AutotuneHook)
    tracer.patches.wrap(autotuner, "run", hook.trace_run, hot=True)
    tracer.patches.watch(autotuner, "prune_configs", hook.prune_configs)
    tracer.patches.watch(autotuner, "_bench", hook.bench)
    tracer.patches.watch(autotuner, "check_disk_cache", hook.check_disk_cache)
    compiles_of(tracer).end_listeners.append(hook.on_compile_end)
    tracer.on_flush(hook.finish_decided)
    tracer.on_exit(hook.finish_decided)
