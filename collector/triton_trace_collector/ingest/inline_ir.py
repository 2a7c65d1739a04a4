"""Move large IR out of span attributes into attachments: one 5 MB tag makes Jaeger fail on the whole trace."""

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from triton_trace_collector.base import limits
from triton_trace_collector.base.otlp_limits import spans_of
from triton_trace_proto import attachments
from triton_trace_proto.names import compiles as names
from triton_trace_proto.v1.attachments_pb2 import Attachment

_KEY = names.IR_TEXT.encode()
TEXT_DIGEST = "triton.ir.text.digest"


def may_be_in(span: bytes) -> bool:
    """Return whether an encoded span may hold large inline IR, without parsing it."""
    return len(span) > limits.INLINE_IR_BYTES and _KEY in span


def extract(request: ExportTraceServiceRequest) -> list[Attachment]:
    """Replaces each long `triton.ir.text` by a digest, and returns the attachments that hold the texts."""
    return [attachment for span in spans_of(request.resource_spans) if (attachment := _extract_from(span))]


def _extract_from(span: Span) -> Attachment | None:
    pairs = {pair.key: (place, pair.value) for place, pair in enumerate(span.attributes)}
    if names.IR_TEXT not in pairs:
        return None
    place, value = pairs[names.IR_TEXT]
    text = value.string_value.encode()
    if len(text) <= limits.INLINE_IR_BYTES:
        return None
    attachment = attachments.whole(text)
    if names.IR_DIGEST not in pairs:
        span.attributes.add(key=names.IR_DIGEST).value.string_value = attachment.digest
    elif pairs[names.IR_DIGEST][1].string_value != attachment.digest:  # the text was cut, so it is not that IR
        span.attributes.add(key=TEXT_DIGEST).value.string_value = attachment.digest
    del span.attributes[place]
    return attachment
