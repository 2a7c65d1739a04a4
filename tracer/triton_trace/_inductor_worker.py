"""Runs in Inductor's worker processes, where hooks/inductor/workers.py has it loaded with each compile task."""

import contextlib
from typing import Any

from triton_trace import runtime
from triton_trace.base.guard import guarded, transparent
from triton_trace.hooks.compiles import compiles_of, untraced
from triton_trace.hooks.inductor.workers import Request, with_reply
from triton_trace.recording import context
from triton_trace.recording.patches import Function
from triton_trace.recording.tracer import Tracer

_between_tasks = contextlib.ExitStack()


class TracedCompile:
    """Inductor's compile task, run with tracing enabled as in the parent."""

    def __init__(self, function: Function, request: Request) -> None:
        self._function, self._request = function, request

    @transparent  # the traceback's text becomes the message of the job's exception
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        tracer = self._enable()
        try:
            behalf = compiles_of(tracer).on_behalf_of(self._request.caller) if tracer else contextlib.nullcontext()
            with behalf, context.allowed():  # AFTER_WARM has had its say in the parent
                result = self._function(*args, **kwargs)
        finally:
            _between_tasks.enter_context(untraced())  # a task that comes without a request is from after disable()
        return (tracer and with_reply(result, tracer, self._request)) or result

    @guarded
    def _enable(self) -> Tracer | None:
        _between_tasks.close()
        runtime.enable(**self._request.settings)
        if (tracer := runtime.current()) is not None:
            tracer.describe_process(self._request.resource)
        return tracer
