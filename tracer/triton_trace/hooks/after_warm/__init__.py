"""TRITON_TRACE_AFTER_WARM=warn and raise: what happens when work is about to begin after `mark("warm")`.

Each module hooks one place where such work begins, and finds its cause. They are loaded only for these two settings.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import NamedTuple

from triton_trace.base import clock, guard
from triton_trace.base.errors import AfterWarmError
from triton_trace.journal import Attributes, Span
from triton_trace.recording import callers, context, requests
from triton_trace.recording.tracer import Tracer
from triton_trace_proto import after_warm, ids
from triton_trace_proto.after_warm import Work
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as compile_names
from triton_trace_proto.names import context as names

_FIRST_WARNINGS = 20
_WARNING_PERIOD_NS = 60 * 10**9
_FIRST_REFUSALS = 32  # that are alike. After them, one span stands for all those of a period.
_REFUSAL_PERIOD_NS = 10 * 10**9
_MAX_REMEMBERED = 4096
_MAX_CAUSE = 1000


class Cause(NamedTuple):
    text: str  # follows "because"
    name: str | None = None


class _Refusals:
    """The refusals of one kernel, call site and argument."""

    def __init__(self) -> None:
        self.total = self.unwritten = self.written_ns = 0
        self.latest: Span | None = None


class AfterWarm:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._reset()
        tracer.on_fork(self._reset)
        tracer.on_flush(self._flush)
        tracer.on_exit(self._flush)

    def _reset(self) -> None:
        self._lock = threading.RLock()
        self._refusals: dict[tuple[object, ...], _Refusals] = {}
        self._warned: set[tuple[object, ...]] = set()
        self._warnings = self._warned_ns = self._unshown = 0

    def check(self, work: Work, kernel: str, find_cause: Callable[[], Cause]) -> None:
        """Warns or raises AfterWarmError if warm-up has ended. For a graph, `kernel` is its function."""
        settings = self._tracer.settings
        # A graph's kernels have no names yet, but all begin alike.
        if not (context.is_guarded() and self._tracer.recording and settings.traces(_filter_name(work, kernel))):
            return
        cause = guard.guarded(find_cause)() or Cause("of something that could not be determined")
        cause = cause._replace(text=cause.text[:_MAX_CAUSE])
        site = guard.guarded(callers.call_site)()
        what = f'{after_warm.describe(work, kernel)} after mark("warm"), because {cause.text}'
        what += f" (at {site.file}:{site.line})" if site else ""
        if settings.after_warm == "warn":
            self._warn((work, kernel, cause.name, site), what)
            return
        self._record_refusal(work, kernel, cause, site)
        raise _error(what, work, kernel, cause, site)

    @guard.guarded
    def _warn(self, key: tuple[object, ...], what: str) -> None:
        """Prints a warning for each of the first distinct causes, and then at most one in each period."""
        with self._lock:
            now = clock.now_ns()
            is_early = self._warnings < _FIRST_WARNINGS and key not in self._warned
            if not is_early and now - self._warned_ns < _WARNING_PERIOD_NS:
                self._unshown += 1
                return
            if is_early:
                self._warned.add(key)
            more = f" {self._unshown:,} more were not printed; `triton-trace report` has all." if self._unshown else ""
            self._warnings, self._warned_ns, self._unshown = self._warnings + 1, now, 0
        guard.print_line(f"waiting for {what}.{more}")

    @guard.guarded
    def _record_refusal(self, work: Work, kernel: str, cause: Cause, site: callers.CallSite | None) -> None:
        caller, id, now = callers.caller(), ids.new_trace_id(), clock.now_ns()
        attributes: Attributes = {
            **caller.attributes,
            common.KIND: names.KIND_REFUSAL,
            common.KERNEL_NAME: kernel,
            compile_names.ERROR_TYPE: AfterWarmError.__name__,
            names.REFUSED_WORK: work,
            names.REFUSED_CAUSE: cause.text,
            names.REFUSED_NAME: cause.name,
        }
        span = Span(
            f"refused {work} {kernel}", id, ids.span_id(id), None, now, now, attributes, caller.links, cause.text
        )
        with self._lock:
            if len(self._refusals) >= _MAX_REMEMBERED:
                self._flush()
                self._refusals.clear()
            refusals = self._refusals.setdefault((work, kernel, cause.name, site), _Refusals())
            refusals.total, refusals.unwritten, refusals.latest = refusals.total + 1, refusals.unwritten + 1, span
            if refusals.total <= _FIRST_REFUSALS or now - refusals.written_ns >= _REFUSAL_PERIOD_NS:
                self._write(refusals)

    def _flush(self) -> None:
        with self._lock:
            for refusals in list(self._refusals.values()):
                self._write(refusals)

    def _write(self, refusals: _Refusals) -> None:
        if refusals.unwritten and (span := refusals.latest):
            span = span._replace(attributes={**span.attributes, names.REFUSED_COUNT: refusals.unwritten})
            refusals.unwritten, refusals.written_ns = 0, span.start_ns
            self._tracer.record_spans([span])
            requests.record_wait(self._tracer, span)


def _filter_name(work: Work, kernel: str) -> str:
    return "triton_*" if work == "graph" else kernel


def _error(what: str, work: Work, kernel: str, cause: Cause, site: callers.CallSite | None) -> AfterWarmError:
    error = AfterWarmError(f"refused {what}. Run this case in warm-up, or set TRITON_TRACE_AFTER_WARM=warn.")
    error.work, error.kernel, error.cause, error.name = work, kernel, cause.text, cause.name
    error.file, error.line = site[:2] if site else (None, None)
    return error
