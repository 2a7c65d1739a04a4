"""Store the messages that wait in a sidecar's outbox."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.errors import TooLargeError, TraceError
from triton_trace_collector.ingest import batches
from triton_trace_collector.ingest.collector import Collector
from triton_trace_proto import ids
from triton_trace_proto.names import common
from triton_trace_proto.outbox import FORMAT, Message, NewerOutboxError, OutboxError
from triton_trace_proto.v1.attachments_pb2 import Attachment

_SPAN_GROWTH, _ATTACHMENT_GROWTH = 30, 3
_GROUP_BYTES = 4 << 20  # of `room_needed`


def in_groups(messages: Iterable[Message], free_bytes: int) -> Iterator[list[Message]]:
    """Group small messages, in order. A sidecar writes a few each second, and a transaction for each is slow."""
    group: list[Message] = []
    left = most = min(free_bytes, _GROUP_BYTES)
    for message in messages:
        needed = room_needed(message)
        if group and (needed > left or message.format > FORMAT):
            yield group
            group, left = [], most
        group.append(message)
        left -= needed
    if group:
        yield group


def take_in(collector: Collector, messages: Sequence[Message]) -> list[Message]:
    """Store messages together, and record as dropped whatever of them is lost. Return those that are damaged."""
    spans: list[tuple[ExportTraceServiceRequest, int]] = []
    attachments: dict[Message, Sequence[Attachment]] = {}
    damaged = []
    for message in messages:
        try:
            if message.kind == "spans":
                spans.append((message.spans(), message.written_ns // 1000))
            else:
                attachments[message] = message.attachments().attachments
        except FileNotFoundError:
            pass  # the sidecar dropped it to stay under its disk cap, and counts that itself
        except NewerOutboxError as error:
            raise TraceError(str(error)) from None
        except OutboxError:
            collector.export(_dropped_span(message, "outbox messages", "damaged on disk", 1))
            damaged.append(message)
    if not _put_together(collector, attachments.values()):
        for message, own in attachments.items():
            if refused := collector.put(own).refused:
                collector.export(_dropped_span(message, "attachments", "refused by the store", len(refused)))
    collector.export_together(spans)
    return damaged


def _put_together(collector: Collector, of_each_message: Collection[Sequence[Attachment]]) -> bool:
    """Try to store several messages' attachments at once. The store may refuse together what it accepts apart."""
    if len(of_each_message) < 2:
        return False
    try:
        return not collector.put([each for own in of_each_message for each in own]).refused
    except TooLargeError:
        return False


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
