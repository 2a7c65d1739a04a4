"""Why it compiled, what to fix, and what changed."""

from triton_trace_collector.analysis.compare import compare
from triton_trace_collector.analysis.recompiles.why import why
from triton_trace_collector.analysis.report import report
from triton_trace_collector.analysis.shared_memory import shared_memory
from triton_trace_collector.queries.base import QuerySet, query


class Questions(QuerySet):
    why = query("why", why)
    report = query("report", report)
    compare = query("compare", compare)
    shared_memory = query("shared_memory", shared_memory)
