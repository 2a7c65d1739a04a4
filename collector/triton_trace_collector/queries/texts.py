"""What passes did to the IR, and where a text occurs."""

from triton_trace_collector.analysis.diff.parting import parting
from triton_trace_collector.analysis.diff.texts import diff
from triton_trace_collector.analysis.search import introduced, search
from triton_trace_collector.queries.base import QuerySet, query


class Texts(QuerySet):
    diff = query("diff", diff)
    parting = query("parting", parting)
    search = query("search", search)
    introduced = query("introduced", introduced)
