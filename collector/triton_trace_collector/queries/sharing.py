"""Bundles."""

from triton_trace_collector.bundle.build import bundle
from triton_trace_collector.queries.base import QuerySet, query


class Sharing(QuerySet):
    bundle = query("bundle", bundle)
