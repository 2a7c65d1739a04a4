"""Hooks torch's CUDA graphs, which torch.compile, vLLM and Triton's own benchmarks all capture with."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from triton_trace.base.guard import guarded
from triton_trace.recording.patches import Call, Function, Steps
from triton_trace.recording.tracer import Tracer

if TYPE_CHECKING:
    from triton_trace.hooks.launches.captures import Capture
    from triton_trace.hooks.launches.recorder import Recorder

_CURRENT_DEVICE = -1


def install(tracer: Tracer, get_recorder: Callable[[], Recorder], graph_class: type) -> None:
    recorder: Recorder | None = None  # from the first capture on. Many processes import torch and never launch.

    def begin(call: Call) -> Steps:
        nonlocal recorder
        recorder = get_recorder()
        yield
        if call.error is None:
            recorder.open_capture(call.args[0], sys.modules["torch.cuda"].current_stream().cuda_stream)

    def end(call: Call) -> Steps:
        yield
        if recorder is not None:
            with recorder.lock:
                recorder.captures.close(call.args[0])

    # torch.cuda.current_stream() would take longer than a replay. A torch without CUDA has no graphs to replay.
    current_stream: Any = getattr(sys.modules["torch._C"], "_cuda_getCurrentRawStream", None)

    @guarded
    def before_replay(capture: Capture | None) -> bool | None:
        """Returns whether CUPTI will time the replay, or None if there is nothing to count."""
        if capture is None:  # captured before tracing began, so its kernels are unknown
            get_recorder().log.complete = False
        elif capture.launches:
            return get_recorder().before_replay(capture, current_stream(_CURRENT_DEVICE))
        return None

    @guarded
    def after_replay(capture: Capture, by_cupti: bool) -> None:
        get_recorder().replayed(capture, by_cupti)

    def count_replay(original: Function) -> Function:
        def replay(graph: Any) -> Any:
            capture = None if recorder is None else recorder.captures.by_graph.get(graph)
            # The fast path, as for a kernel. A decoding step replays a graph for each token.
            if recorder and capture and capture.latest and capture.latest.stream == current_stream(_CURRENT_DEVICE):
                for _ in capture.permits:
                    recorder.history.remember(capture.latest)
                    try:
                        return original(graph)
                    except BaseException:
                        capture.replays -= 1
                        raise
            by_cupti = before_replay(capture)
            result = original(graph)
            if capture and by_cupti is not None:
                after_replay(capture, by_cupti)
            return result

        return replay

    tracer.patches.watch(graph_class, "capture_begin", begin)
    tracer.patches.watch(graph_class, "capture_end", end)
    tracer.patches.wrap(graph_class, "replay", count_replay)
