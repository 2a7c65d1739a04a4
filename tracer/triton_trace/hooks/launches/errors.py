"""Records the launches that raise. It is imported when the first one does."""

from __future__ import annotations

import threading
import traceback
from collections import Counter
from typing import NamedTuple

from triton_trace.base import clock
from triton_trace.hooks.compiles import failures
from triton_trace.hooks.compiles.open_compile import CompileRef
from triton_trace.journal import Attributes, Span
from triton_trace.recording import callers
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names
from triton_trace_proto.names import launches as launch_names

_MAX_MESSAGES = 16  # for each compile, since a message may hold a number that never repeats
_MAX_LABEL_SETS = 64  # likewise, since a label may be a request's id. Further failures are counted without labels.
_FURTHER_MESSAGES = "(further messages, which were not recorded)"
_MAX_CUDA_GRID = 65_535  # in the second and third dimension


class _Failure(NamedTuple):
    """What makes two failed launches the same."""

    compile: CompileRef
    type: str
    message: str
    cause: str | None
    site: callers.CallSite | None
    labels: tuple[tuple[str, str], ...]


class _Thread(threading.local):
    in_benchmark: _Failure | None = None  # the latest, which the autotuner may yet catch


class LaunchErrors:
    """Counts failed launches. Each span holds those since the last, and is written whenever the total doubles."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._thread = _Thread()
        self._totals = Counter[_Failure]()
        self._unwritten = Counter[_Failure]()
        self._seen: dict[CompileRef, tuple[set[object], set[object]]] = {}  # messages and labels

    def add(self, compile: CompileRef, error: BaseException, grid: tuple[object, ...], *, in_benchmark: bool) -> None:
        labels = tuple(callers.label_attributes().items())
        failure = _Failure(compile, *_type_and_message(error), _cause(error, grid), callers.call_site(), labels)
        if in_benchmark:
            self._thread.in_benchmark = failure
        else:
            self._count(failure)

    def autotuning_raised(self, error: BaseException) -> None:
        """Counts this thread's latest failure in a benchmark, if `error` is its exception."""
        failure, self._thread.in_benchmark = self._thread.in_benchmark, None
        if failure and (failure.type, failure.message) == _type_and_message(error):
            self._count(failure._replace(site=callers.call_site()))  # the launch's line, not one in a `do_bench`

    def flush(self) -> None:
        for failure in list(self._unwritten):
            self._write(failure)

    def _count(self, failure: _Failure) -> None:
        if failure not in self._totals:
            messages, labels = self._seen.setdefault(failure.compile, (set(), set()))
            if not _fits(messages, failure._replace(labels=()), _MAX_MESSAGES):
                failure = failure._replace(message=_FURTHER_MESSAGES)
            if not _fits(labels, failure.labels, _MAX_LABEL_SETS):
                failure = failure._replace(labels=())
        self._totals[failure] += 1
        self._unwritten[failure] += 1
        if self._totals[failure].bit_count() == 1:
            self._write(failure)

    def _write(self, failure: _Failure) -> None:
        compile, site, now = failure.compile, failure.site, clock.now_ns()
        attributes: Attributes = {
            **dict(failure.labels),
            common.KIND: common.KIND_LAUNCH_ERROR,
            common.COMPILE_ID: compile.id,
            common.KERNEL_NAME: compile.kernel,
            names.ERROR_TYPE: failure.type,
            names.ERROR_MESSAGE: failure.message,
            names.ERROR_CAUSE: failure.cause,
            names.ERROR_FILE: site.file if site else None,
            names.ERROR_LINE: site.line if site else None,
            launch_names.COUNT: self._unwritten.pop(failure),
        }
        span_id = ids.span_id(compile.id, "launch error", self._tracer.process_id, failure, self._totals[failure])
        name, parent = f"failed launch {compile.kernel}", ids.span_id(compile.id)
        self._tracer.record_spans([Span(name, compile.id, span_id, parent, now, now, attributes, (), failure.message)])


def _fits(seen: set[object], item: object, most: int) -> bool:
    """Adds an item to a set unless that is full, and returns whether it is in it."""
    if len(seen) < most:
        seen.add(item)
    return item in seen


def _type_and_message(error: BaseException) -> tuple[str, str]:
    return type(error).__name__, failures.message_of(error)


def _cause(error: BaseException, grid: tuple[object, ...]) -> str | None:
    *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
    if innermost.f_globals.get("__name__") == "triton.runtime._allocation":
        return "no_allocator"
    if type(error) is RuntimeError and any(type(size) is int and size > _MAX_CUDA_GRID for size in grid[1:]):
        return "large_grid"
    return None
