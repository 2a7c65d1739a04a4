"""Hooks torch's CUDA graphs, which torch.compile, vLLM and Triton's own benchmarks all capture with."""

from __future__ import annotations

import sys
from typing import Any

from triton_trace.base.guard import guarded
from triton_trace.hooks.launches.captures import Capture
from triton_trace.hooks.launches.recorder import Recorder
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer


def install(tracer: Tracer, recorder: Recorder, graph_class: type) -> None:
    def begin(call: Call) -> Steps:
        yield
        if call.error is None:
            recorder.open_capture(call.args[0], sys.modules["torch.cuda"].current_stream().cuda_stream)

    def end(call: Call) -> Steps:
        yield
        with recorder.lock:
            recorder.captures.close(call.args[0])

    @guarded
    def before_replay(graph: object) -> tuple[Capture, bool] | None:
        capture = recorder.captures.of(graph)
        if capture is None:  # captured before tracing began, so its kernels are unknown
            recorder.log.complete = False
        if capture is None or not capture.launches:
            return None
        torch = sys.modules["torch._C"]  # torch.cuda.current_stream() would take longer than the replay
        return capture, recorder.before_replay(capture, torch._cuda_getCurrentRawStream(torch._cuda_getDevice()))

    after_replay = guarded(recorder.replayed)

    def count_replay(original: Function) -> Function:
        def replay(graph: Any) -> Any:
            known = before_replay(graph)
            result = original(graph)
            if known:
                after_replay(*known)
            return result

        return replay

    tracer.patches.watch(graph_class, "capture_begin", begin)
    tracer.patches.watch(graph_class, "capture_end", end)
    tracer.patches.wrap(graph_class, "replay", count_replay)
