"""`triton_trace.on_compile`: each compile's IR, handed to the job's own code."""

from __future__ import annotations

import contextlib
import sys
import threading
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from triton_trace import runtime
from triton_trace.base import guard
from triton_trace.hooks.compiles.open_compile import OpenCompile
from triton_trace_proto.names import compiles as names


@dataclass(frozen=True)
class CompileFailure:
    """Why a compile failed. It does not hold the exception, which would keep the compiler's frames alive."""

    type: str
    message: str
    stage: str | None
    file: str | None
    line: int | None
    diagnostics: str | None = field(repr=False)


@dataclass(frozen=True)
class CompileEvent:
    """A compile that has ended. docs/on-compile.md describes the fields."""

    kernel: str
    status: str
    cache: str
    target: str | None
    signature: str | None
    duration_ms: float
    hash: str | None = field(repr=False)
    id: str | None = field(repr=False)
    options: dict[str, Any] = field(repr=False)
    ir: dict[str, Any] = field(repr=False)
    error: CompileFailure | None = None


Callback = Callable[[CompileEvent], object]


class Subscription:
    """A registered on_compile callback. Call it, or leave its `with` block, to stop the callbacks."""

    def __init__(self, callback: Callback) -> None:
        self.callback = callback
        self._error_types: set[type] = set()
        self._thread = threading.local()
        self._remove = runtime.add_compile_listener(self._deliver)

    def __call__(self, event: CompileEvent | None = None) -> Any:
        """Removes the callback. With an event it calls the callback, so that a decorated function still works."""
        return self.remove() if event is None else self.callback(event)

    def remove(self) -> None:
        self._remove()

    def __enter__(self) -> Subscription:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def _deliver(self, compile: OpenCompile) -> None:
        if getattr(self._thread, "inside", False):  # a callback that compiles would call itself without end
            return
        if compile.attributes.get(names.CACHE_LAYER) == "memory":  # compiled before tracing began, and recorded late
            return
        event = _event(compile)
        self._thread.inside = True
        try:
            self.callback(event)
        except Exception as error:
            if guard.is_from_signal_handler(error):
                raise
            self._print_error(event, error)
        finally:
            self._thread.inside = False

    def _print_error(self, event: CompileEvent, error: Exception) -> None:
        """Prints a callback's exception to stderr. It is no warning, which `-W error` would turn into a failure."""
        name = getattr(self.callback, "__qualname__", type(self.callback).__name__)
        frames = error.__traceback__ and error.__traceback__.tb_next
        first = type(error) not in self._error_types
        self._error_types.add(type(error))
        lines = traceback.format_exception(type(error), error, frames if first else None, chain=first)
        with contextlib.suppress(Exception):  # stderr may be closed, or None
            sys.stderr.write(
                f"triton_trace: the on_compile callback {name} raised for {event.kernel}; the compile is not affected:"
                + ("\n" if first else " ")
                + "".join(lines)
            )


def on_compile(callback: Callback) -> Subscription:
    """Calls `callback(event)` after each compile of this process, failures and cache hits included.

    It needs no enable(). It also works as a decorator, and its result as a context manager.
    """
    if not callable(callback):
        raise TypeError(f"on_compile() takes a function of one event, not {type(callback).__name__}")
    return Subscription(callback)


def _event(compile: OpenCompile) -> CompileEvent:
    known: dict[str, Any] = compile.attributes
    failure = CompileFailure(
        type=type(compile.error).__name__,
        message=known.get(names.ERROR_MESSAGE, ""),
        stage=known.get(names.ERROR_STAGE),
        file=known.get(names.ERROR_FILE),
        line=known.get(names.ERROR_LINE),
        diagnostics=known.get(names.ERROR_DIAGNOSTICS),
    )
    return CompileEvent(
        kernel=compile.kernel,
        status=compile.status,
        cache=compile.cache,
        target=known.get(names.TARGET),
        signature=known.get(names.SIGNATURE),
        duration_ms=(compile.end_ns - compile.start_ns) / 1e6,
        hash=compile.hash,
        id=compile.id if compile.recorded else None,
        options=dict(compile.options),
        ir=dict(compile.ir),
        error=None if compile.error is None else failure,
    )
