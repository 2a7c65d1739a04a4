"""Store the messages that wait in a sidecar's outbox."""

import contextlib

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.errors import TraceError
from triton_trace_collector.ingest import batches
from triton_trace_collector.ingest.collector import Collector
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.outbox import Message, NewerOutboxError, OutboxError

_SPAN_GROWTH, _ATTACHMENT_GROWTH = 30, 3


def take_in(collector: Collector, message: Message) -> bool:
    """Store a message, and record as dropped whatever of it is lost. Return False if it is damaged."""
    try:
        if message.kind == "spans":
            collector.export(message.spans(), heard_us=message.written_ns // 1000)
        elif refused := collector.put(message.attachments().attachments).refused:
            collector.export(_dropped_span(message, "attachments", "refused by the store", len(refused)))
    except FileNotFoundError:
        pass  # the sidecar dropped it to stay under its disk cap, and counts that itself
    except NewerOutboxError as error:
        raise TraceError(str(error)) from None
    except OutboxError:
        collector.export(_dropped_span(message, "outbox messages", "damaged on disk", 1))
        return False
    return True


def room_needed(message: Message) -> int:
    """Estimate the bytes of disk that storing a message takes, in the database and its write-ahead log."""
    try:
        return message.path.stat().st_size * (_SPAN_GROWTH if message.kind == "spans" else _ATTACHMENT_GROWTH)
    except FileNotFoundError:
        return 0


def uses(message: Message) -> set[str]:
    """Return the digests of the attachments that a message refers to."""
    try:
        if message.kind != "spans":
            return {attachment.base for attachment in message.attachments().attachments}
        request = message.spans()
    except (FileNotFoundError, OutboxError, NewerOutboxError):
        return set()
    batches.remove_invalid(request)
    return {digest for chunk in batches.to_batch(request, 0, 0, sanitized=True).chunks for digest in chunk.references}


def set_aside(message: Message) -> None:
    """Rename a damaged message, so that it is not read again."""
    with contextlib.suppress(FileNotFoundError):
        message.path.rename(f"{message.path}.damaged")


def _dropped_span(message: Message, what: str, reason: str, count: int) -> ExportTraceServiceRequest:
    """Return a request with one span that reports lost data."""
    request, trace_id = ExportTraceServiceRequest(), ids.derived_trace_id("dropped", message.path.name)
    group = request.resource_spans.add()
    group.resource.attributes.add(key=common.SERVICE_NAME).value.string_value = common.DEFAULT_SERVICE
    time_ns = min(message.written_ns, 1 << 63)
    span = group.scope_spans.add().spans.add(
        name="dropped",
        trace_id=bytes.fromhex(trace_id),
        span_id=bytes.fromhex(ids.span_id(trace_id)),
        start_time_unix_nano=time_ns,
        end_time_unix_nano=time_ns,
    )
    texts = {common.KIND: common.KIND_DROPPED, common.DROPPED_WHAT: what, common.DROPPED_REASON: reason}
    for key, text in texts.items():
        span.attributes.add(key=key).value.string_value = text
    span.attributes.add(key=common.DROPPED_COUNT).value.int_value = count
    return request
