"""The spans from which another store can fold the same compile."""

from collections.abc import MutableSequence
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.otlp_limits import spans_of
from triton_trace_collector.reader import Reader
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

# The collector draws these anew from the replay's result.
_DRAWN = (common.KIND_PASS, common.KIND_PASS_GROUP, common.KIND_OUTSIDE_PASSES)
# An address of the sender's collector, and a copy of an attachment.
_NOT_SENT = (names.IR_URL, names.IR_TEXT)


def spans_for(reader: Reader, compile_id: str) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest(resource_spans=reader.spans(compile_id).resource_spans)
    for scope in (scope for resource in request.resource_spans for scope in resource.scope_spans):
        remove(scope.spans, [kind_of(span) in _DRAWN for span in scope.spans])
    for span in spans_of(request.resource_spans):
        remove(span.attributes, [attribute.key in _NOT_SENT for attribute in span.attributes])
    return request


def remove(items: MutableSequence[Any], unwanted: list[bool]) -> None:
    for index in reversed(range(len(items))):
        if unwanted[index]:
            del items[index]


def kind_of(span: Span) -> str | None:
    """Of a repeated key the last holds, as at ingest. With the first, a bundle could hide a second compile."""
    return {each.key: each.value.string_value for each in span.attributes}.get(common.KIND)
