"""Bundles and exports."""

from triton_trace_collector.queries.base import QuerySet


class Sharing(QuerySet):
    pass
