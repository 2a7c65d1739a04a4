"""Lines from Python to machine code."""

from triton_trace_collector.queries.base import QuerySet


class Lines(QuerySet):
    pass
