"""`triton_trace.label`: marks what is recorded inside a block."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager

from triton_trace.base.guard import guarded
from triton_trace.recording import context
from triton_trace_proto.labels import no_label


def label(**labels: object) -> AbstractContextManager[None]:
    """Returns a context manager. The compiles, autotunings and launch errors inside its block carry these labels.

    Values are kept as text, and None takes an outer block's label away. Tasks, threads and async compiles that the
    block starts have its labels too.
    """
    if "triton_trace.runtime" in sys.modules or getattr(sys.modules.get("triton_trace._activate"), "ENABLED", False):
        _follow_threads()
    return context.Labelled({name: _text(value) for name, value in labels.items()})


vars(label)["_torchdynamo_inline"] = no_label  # what torch.compile traces in its place, so that the graph is not broken


def _text(value: object) -> str | None:
    if value is None or type(value) is str:
        return value
    try:
        # A tensor's text is its contents, and reading those waits for the GPU.
        return f"<{type(value).__name__}>" if hasattr(type(value), "data_ptr") else str(value)
    except Exception:
        return f"<{type(value).__name__}>"


@guarded
def _follow_threads() -> None:
    from triton_trace import runtime
    from triton_trace.hooks.threads import Threads

    if (tracer := runtime.started_tracer()) is not None:
        tracer.shared(Threads)
