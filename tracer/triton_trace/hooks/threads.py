"""Carries labels over to threads and thread pools, which Python gives an empty context. The first label loads it."""

import functools
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from triton_trace.base.guard import transparent
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer


class Threads:
    def __init__(self, tracer: Tracer) -> None:
        tracer.patches.wrap(threading.Thread, "start", _trace_start)
        tracer.patches.wrap(ThreadPoolExecutor, "submit", _trace_submit)


def _trace_start(original: Function) -> Function:
    def start(thread: threading.Thread) -> Any:
        inherited = tuple(context.Entry(entry.block, until_end=True) for entry in context.entries.get())
        if not inherited or thread.ident is not None:
            return original(thread)
        members, run = vars(thread), thread.run
        before = {"run": members["run"]} if "run" in members else {}

        def restore() -> None:
            members.pop("run", None)
            members.update(before)

        @transparent
        def run_with_labels() -> None:
            restore()
            context.entries.set(inherited)
            run()

        members["run"] = run_with_labels
        try:
            return original(thread)
        except RuntimeError:  # no thread was started
            restore()
            raise

    return start


def _trace_submit(original: Function) -> Function:
    def submit(executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        chain = context.entries.get()
        if not (chain and args):
            return original(executor, *args, **kwargs)
        token = context.entries.set(())  # a thread that the pool starts now serves others too
        try:
            return original(executor, functools.partial(_run_task, context.merged(chain), args[0]), *args[1:], **kwargs)
        finally:
            context.entries.reset(token)

    return submit


@transparent
def _run_task(labels: dict[str, str | None], function: Function, /, *args: Any, **kwargs: Any) -> Any:
    with context.labelled(labels):
        return function(*args, **kwargs)
