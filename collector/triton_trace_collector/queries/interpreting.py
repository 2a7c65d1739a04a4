"""Launches that ran in Triton's interpreter."""

from triton_trace_collector.queries.base import QuerySet


class Interpreting(QuerySet):
    pass
