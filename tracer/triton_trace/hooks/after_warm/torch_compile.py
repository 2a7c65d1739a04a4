"""Acts before torch.compile makes or loads a graph, and before Inductor benchmarks a kernel's configs.

The unit is the graph. By the time that one of its kernels is compiled, most of the time is spent, and that happens in
a worker process or under an autotuner that takes any error for a bad config.
"""

import re
import sys
import threading
from typing import Any

from triton_trace.base.errors import AfterWarmError
from triton_trace.hooks.after_warm import AfterWarm, Cause
from triton_trace.hooks.inductor import when_imported
from triton_trace.hooks.inductor.origins import without_strings
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer

_GUARDED_NAME = r"tensor '(?:L\[')?(\w+)|L\['(\w+)'\]|^(\w+)(?:\.\w+)* (?:==|is)"


class _Escape(BaseException):
    """Carries an AfterWarmError through Dynamo, which wraps any Exception, or suppresses it and stops compiling."""


class _Thread(threading.local):
    code: Any = None  # of the frame that Dynamo is compiling
    guards: tuple[str, ...] = ()  # that failed for that frame
    is_checked = False


class _Graphs:
    def __init__(self, tracer: Tracer) -> None:
        self._after_warm = tracer.shared(AfterWarm)
        self._thread = _Thread()
        self._inductor_frames: set[int] = set()  # Dynamo's ids. Other backends make no Triton kernels.
        self._announced: set[str] = set()  # the compile ids of graphs that were let through with a warning

    def guard_frame(self, original: Function) -> Function:
        def convert(wrapper: Any, frame: Any, *args: Any, **kwargs: Any) -> Any:
            thread = self._thread
            outer = thread.code, thread.guards, thread.is_checked
            thread.code, thread.guards, thread.is_checked = frame.f_code, (), False
            try:
                return original(wrapper, frame, *args, **kwargs)
            except _Escape as escape:
                if outer[0] is not None:
                    raise
                raise escape.args[0] from None
            finally:
                thread.code, thread.guards, thread.is_checked = outer

        return convert

    def guard_recompile(self, original: Function) -> Function:
        """Acts before Dynamo traces a function again, if that led to Inductor before."""

        def reasons(*args: Any, **kwargs: Any) -> Any:
            found = original(*args, **kwargs)
            self._thread.guards = tuple(map(str, found))
            # At its limit Dynamo compiles no more, and runs the function as it is.
            may_compile = len(found) < sys.modules["torch._dynamo.config"].recompile_limit
            if may_compile and getattr(_compile_id(), "frame_id", None) in self._inductor_frames:
                self._check()
            return found

        return reasons

    def guard_graph(self, original: Function) -> Function:
        def compile_graph(*args: Any, **kwargs: Any) -> Any:
            if (frame_id := getattr(_compile_id(), "frame_id", None)) is not None:
                self._inductor_frames.add(frame_id)
            self._check(is_backward=bool(kwargs.get("is_backward")))
            with context.allowed():
                return original(*args, **kwargs)

        return compile_graph

    def guard_autotuning(self, original: Function) -> Function:
        def autotune(tuner: Any, *args: Any, **kwargs: Any) -> Any:
            if str(getattr(tuner, "compile_id", None)) not in self._announced:
                cause = Cause("this is its first launch, at which Inductor chooses its config")
                self._after_warm.check("autotuning", tuner.fn.__name__, lambda: cause)
            with context.allowed():
                return original(tuner, *args, **kwargs)

        return autotune

    def _check(self, *, is_backward: bool = False) -> None:
        thread, compile_id = self._thread, _compile_id()
        if thread.is_checked or not context.is_guarded():
            return
        in_dynamo = thread.code is not None
        function = thread.code.co_name if in_dynamo else "a backward pass" if is_backward else "a model"
        try:
            self._after_warm.check("graph", function, lambda: _cause(thread.guards))
        except AfterWarmError as error:
            if not in_dynamo:
                raise
            if compile_id is not None:  # or refusals would use up Dynamo's limit, past which it runs uncompiled
                sys.modules["torch._dynamo.convert_frame"].FRAME_COMPILE_COUNTER[compile_id.frame_id] -= 1
            raise _Escape(error) from None
        thread.is_checked = in_dynamo
        if compile_id is not None:
            self._announced.add(str(compile_id))


def install(tracer: Tracer) -> None:
    graphs, wrap = _Graphs(tracer), tracer.patches.wrap

    def in_dynamo(module: Any) -> None:
        wrap(module.CatchErrorsWrapper, "__call__", graphs.guard_frame)
        wrap(module, "get_and_maybe_log_recompilation_reasons", graphs.guard_recompile)

    def in_inductor(module: Any) -> None:
        wrap(module, "compile_fx", graphs.guard_graph)
        wrap(module, "_compile_fx_inner", graphs.guard_graph)  # a backward graph is compiled at its first use

    def in_runtime(module: Any) -> None:
        wrap(module.CachingAutotuner, "autotune_to_one_config", graphs.guard_autotuning)

    def install_hooks(_: object) -> None:
        when_imported(tracer, "torch._dynamo.convert_frame", in_dynamo)
        when_imported(tracer, "torch._inductor.compile_fx", in_inductor)
        when_imported(tracer, "torch._inductor.runtime.triton_heuristics", in_runtime)

    when_imported(tracer, "torch._inductor", install_hooks)  # as the recording hooks do, so that these come after them


def _compile_id() -> Any:
    return sys.modules["torch._guards"].CompileContext.current_compile_id()


def _cause(guards: tuple[str, ...]) -> Cause:
    if not guards:
        return Cause("this process has no graph for it yet")
    guard = without_strings(guards[0]).partition(": ")[2].partition("  #")[0] or without_strings(guards[0])
    match = re.search(_GUARDED_NAME, guard)
    return Cause(f"a guard failed: {guard}", next(filter(None, match.groups())) if match else None)
