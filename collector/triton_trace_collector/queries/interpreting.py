"""Launches that ran in Triton's interpreter."""

from triton_trace_collector.analysis import interpreted as analysis
from triton_trace_collector.queries.base import QuerySet, query


class Interpreting(QuerySet):
    interpreted = query("interpreted", analysis.interpreted)
