"""Ties a compile or an autotuning to the OpenTelemetry span that the application has open, such as a request's.

The application's trace gets a `wait` span from the tracer, which shows where both send to the same backend. Its own
span gets an event and a link, which show in any backend. No span is started through its SDK, since that would advance
the job's `random`.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from triton_trace.base.guard import guarded
from triton_trace.journal import Attributes, Span, Value
from triton_trace.recording import context
from triton_trace_proto import ids
from triton_trace_proto.names import common, compiles
from triton_trace_proto.names import context as names

if TYPE_CHECKING:
    from triton_trace.recording.tracer import Tracer

_MAX_EVENTS = 16  # for each span: the SDK keeps 128, and drops the oldest, which are the application's
_COPIED = (common.KERNEL_NAME, compiles.CACHE, names.AFTER_WARM, names.REFUSED_CAUSE)


class _OpenSpan(NamedTuple):
    span: weakref.ref[Any]
    events: list[str]


_open: dict[Value, _OpenSpan] = {}  # by span id, since a compile may end on another thread or in another process


@guarded
def current() -> tuple[str, str] | None:
    """Returns the trace id and span id of the application's current span."""
    get_current_span = getattr(sys.modules.get("opentelemetry.trace"), "get_current_span", None)
    if get_current_span is None:
        return None
    span = get_current_span()
    if not span.get_span_context().is_valid and (backward := context.context_of_backward()):
        span = backward.copy().run(get_current_span)
    if not (found := span.get_span_context()).is_valid:
        return None
    span_id = f"{found.span_id:016x}"
    if span.is_recording() and span_id not in _open:
        _open[span_id] = _OpenSpan(weakref.ref(span, lambda _, forget=_open.pop: forget(span_id, None)), [])  # type: ignore[misc]
    return f"{found.trace_id:032x}", span_id


@guarded
def record_wait(tracer: Tracer, work: Span) -> None:
    """Shows a root span of ours in the trace of the request that it names, if it names one."""
    known = work.attributes
    trace_id, parent_id = known.get(names.REQUEST_TRACE_ID), known.get(names.REQUEST_SPAN_ID)
    if not (isinstance(trace_id, str) and isinstance(parent_id, str)):
        return
    details: Attributes = {key: known[key] for key in _COPIED if known.get(key) is not None}
    attributes = {**details, common.KIND: names.KIND_WAIT, names.WAITED_FOR: work.trace_id}
    span_id, links = ids.span_id(work.trace_id, names.KIND_WAIT), [(work.trace_id, work.span_id)]
    name = f"wait for {work.name}"
    tracer.record_spans([Span(name, trace_id, span_id, parent_id, work.start_ns, work.end_ns, attributes, links)])
    if not known.get(compiles.AUTOTUNE_ID):  # the autotuning's event leads to its compiles
        add_event(known, work.name, work.trace_id, {**details, "duration_ms": (work.end_ns - work.start_ns) / 1e6})


@guarded
def add_event(caller: Mapping[str, Value], name: str, trace_id: str, details: Attributes | None = None) -> None:
    """Adds an event and a link to the span that the `caller` attributes name, while that span is open."""
    known = _open.get(caller.get(names.REQUEST_SPAN_ID))
    if known is None or len(known.events) >= _MAX_EVENTS or (span := known.span()) is None or not span.is_recording():
        return
    known.events.append(trace_id)
    span.add_event(name, {**(details or {}), names.WAITED_FOR: trace_id})
    api = sys.modules["opentelemetry.trace"]
    # It is new in OpenTelemetry 1.23, and the one that another vendor's span inherits only warns.
    if getattr(type(span), "add_link", None) not in (None, getattr(api.Span, "add_link", None)):
        root = int(trace_id, 16), int(ids.span_id(trace_id), 16)
        span.add_link(api.SpanContext(*root, is_remote=True, trace_flags=api.TraceFlags(api.TraceFlags.SAMPLED)))
