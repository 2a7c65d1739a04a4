"""Lines from Python to machine code."""

from triton_trace_collector.analysis.lines import mapping
from triton_trace_collector.queries.base import QuerySet, query


class Lines(QuerySet):
    lines = query("lines", mapping.lines)
    line_map = query("line_map", mapping.line_map)
