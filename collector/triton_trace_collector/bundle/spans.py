"""Selects the spans that another store needs to show a compile."""

from collections.abc import Callable, MutableSequence
from typing import TypeVar

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.model.reader import Reader
from triton_trace_proto.names import common
from triton_trace_proto.names import compiles as names

T = TypeVar("T")

# The collector derives these from the replay's result, so they need not be sent.
_DERIVED = (common.KIND_PASS, common.KIND_PASS_GROUP, common.KIND_OUTSIDE_PASSES)
# An address of the sender's collector, and a copy of an attachment.
_NOT_SENT = (names.IR_URL, names.IR_TEXT)


def spans_for(reader: Reader, compile_id: str) -> ExportTraceServiceRequest:
    request = ExportTraceServiceRequest(resource_spans=reader.spans(compile_id).resource_spans)
    for scope in (scope for resource in request.resource_spans for scope in resource.scope_spans):
        remove_where(scope.spans, lambda span: kind_of(span) in _DERIVED)
        for span in scope.spans:
            remove_where(span.attributes, lambda attribute: attribute.key in _NOT_SENT)
    return request


def remove_where(items: MutableSequence[T], is_unwanted: Callable[[T], bool]) -> None:
    """Filters a repeated protobuf field in place."""
    for index in reversed(range(len(items))):
        if is_unwanted(items[index]):
            del items[index]


def kind_of(span: Span) -> str | None:
    """Return a span's kind. If the key is repeated the last wins, as at ingest, so a compile cannot hide."""
    return {each.key: each.value.string_value for each in span.attributes}.get(common.KIND)
