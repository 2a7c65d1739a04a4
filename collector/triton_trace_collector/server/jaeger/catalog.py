"""The services and operations that Jaeger's and Grafana's search forms offer."""

from triton_trace_collector.store.reading.search import SPAN_KINDS
from triton_trace_collector.store.reading.trace_view import TraceView
from triton_trace_proto.names import common

# Jaeger recognizes a missing trace by exactly this message.
NOT_FOUND = "trace not found"


def services(view: TraceView) -> list[str]:
    """Return the service names, and at least one: Grafana's test of a data source fails on an empty list."""
    return view.services() or [common.DEFAULT_SERVICE]


def operations(view: TraceView, service: str, span_kind: str = "") -> list[tuple[str, str]]:
    """Return the name and span kind of each of a service's operations."""
    found = {(name, SPAN_KINDS.get(kind, "")) for name, kind in view.operations(service)}
    return sorted(pair for pair in found if span_kind in ("", pair[1]))
