"""The query that gives an action the spans themselves, so that it can check their signatures."""

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from triton_trace_collector.bundle.spans import kind_of, remove_where
from triton_trace_collector.errors import TooLargeError
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.signatures import SIGNED_KINDS

MAX_IDS = 100


def signed_spans(reader: Reader, ids: str) -> bytes:
    """The root spans of compiles and autotunings, with those of the configs, as OTLP. `ids` are joined by commas."""
    wanted = ids.split(",")
    if len(wanted) > MAX_IDS:
        raise TooLargeError(f"{len(wanted)} ids are too many: ask for at most {MAX_IDS} at a time")
    found = TracesData()
    for trace_id in wanted:
        for group in reader.trace(trace_id).resource_spans:
            for scope in group.scope_spans:
                remove_where(scope.spans, lambda span: kind_of(span) not in SIGNED_KINDS)
            if any(scope.spans for scope in group.scope_spans):
                found.resource_spans.append(group)
    return found.SerializeToString()
