"""Lists and shows what is stored."""

from triton_trace_collector.queries.base import QuerySet


class Browsing(QuerySet):
    pass
