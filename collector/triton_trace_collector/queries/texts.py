"""What passes did to the IR, and where a text occurs."""

from triton_trace_collector.queries.base import QuerySet


class Texts(QuerySet):
    pass
