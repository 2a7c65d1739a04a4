"""What the viewer's pages need, shaped so that a large job stays quick."""

from triton_trace_collector.queries.base import QuerySet


class Viewing(QuerySet):
    pass
