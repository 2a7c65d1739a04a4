"""Carries labels over to threads and thread pools, which Python gives an empty context. The first label loads it."""

import functools
import sys
import threading
from typing import Any

from triton_trace.base.guard import transparent
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


class Threads:
    def __init__(self, tracer: Tracer) -> None:
        tracer.patches.wrap(threading.Thread, "start", _trace_start)
        # That module cannot be imported once the main thread has ended, while other threads may still use labels.
        tracer.patches.when_imported(
            "concurrent.futures.thread",
            lambda module: tracer.patches.wrap(module.ThreadPoolExecutor, "submit", _trace_submit),
        )


def _trace_start(original: Function) -> Function:
    # The thread's `run` is left alone: Sentry and others replace it too, and expect a method.
    def start(self: threading.Thread) -> Any:
        if (chain := context.current_chain()) and self.ident is None:
            context.inherited[self] = tuple(context.Entry(entry.block, until_end=True) for entry in chain)
        return original(self)

    return start


def _trace_submit(original: Function) -> Function:
    def submit(executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        chain = context.current_chain()
        # A subinterpreter gets its task by pickle, and has no tracer.
        if not (chain and args) or isinstance(executor, _interpreter_pools()):
            return original(executor, *args, **kwargs)
        token = context.entries.set(())  # a thread that the pool starts now serves others too
        try:
            return original(executor, functools.partial(_run_task, context.merged(chain), args[0]), *args[1:], **kwargs)
        finally:
            context.entries.reset(token)

    return submit


def _interpreter_pools() -> Any:
    return getattr(sys.modules.get("concurrent.futures.interpreter"), "InterpreterPoolExecutor", ())


@transparent
def _run_task(labels: dict[str, str | None], function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with context.Labelled(labels):
        return function(*args, **kwargs)
