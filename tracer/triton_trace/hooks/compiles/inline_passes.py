"""PASSES=inline: runs the job's own passes one at a time, and records the IR after each."""

import sys
import time

from triton_trace.base.guard import guarded, hide_frames
from triton_trace.hooks.compiles import compiles_of
from triton_trace.hooks.compiles.open_compile import OpenCompile
from triton_trace.passes import splitter
from triton_trace.recording.tracer import Tracer


class _PassRecorder:
    """Records the IR before one pipeline and after each of its passes."""

    clock_ns = staticmethod(time.perf_counter_ns)

    def __init__(self, compile: OpenCompile) -> None:
        self._compile = compile
        self._text = ""

    @guarded
    def pipeline_starts(self, text: splitter.Text) -> None:
        self._text = text()
        self._compile.record_pass_input(self._text)

    def pass_starts(self, name: str, options: str) -> None:
        pass

    @guarded
    def pass_ended(self, name: str, options: str, duration_ns: int, text: splitter.Text | None) -> None:
        if text is None:
            self._compile.record_pass(name, options, duration_ns, None)
        else:
            before, self._text = self._text, text()
            self._compile.record_pass(name, options, duration_ns, "" if self._text == before else self._text)


def install(tracer: Tracer) -> None:
    @guarded
    def observer() -> _PassRecorder | None:
        compile = compiles_of(tracer).current()
        # The front end runs small pipelines of its own, which are not the compile's passes.
        return (
            _PassRecorder(compile) if compile and compile.recorded and compile.stage not in (None, "source") else None
        )

    splitter.install(sys.modules["triton._C.libtriton"], observer, tracer.patches.replace, hide_frames)
