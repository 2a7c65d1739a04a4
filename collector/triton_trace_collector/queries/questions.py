"""Why it compiled, what to fix, and what changed."""

from triton_trace_collector.queries.base import QuerySet


class Questions(QuerySet):
    pass
