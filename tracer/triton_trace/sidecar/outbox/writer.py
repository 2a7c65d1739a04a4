"""Writes spans and attachments to the right outbox, in messages of bounded size, within the disk cap."""

import math
from collections.abc import Iterable, Mapping, Sequence

from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan

from triton_trace.journal import Span, Value
from triton_trace.sidecar.outbox import encoding
from triton_trace.sidecar.outbox.disk_cap import OVER_CAP, DiskCap
from triton_trace.sidecar.outbox.drops import PASS_IR, DropCounter, Losses
from triton_trace_proto import attachments, ids, signatures
from triton_trace_proto.names import common
from triton_trace_proto.outbox import Message, Outbox
from triton_trace_proto.v1.attachments_pb2 import ENCODING_PACK, Attachment, PutRequest

_MESSAGE_BYTES = 3 << 20  # gRPC servers refuse more than 4 MiB by default
_SPAN_OVERHEAD_BYTES = 100
_MAX_WRITTEN_DIGESTS = 100_000


class OutboxWriter:
    """Collects spans and attachments until `commit`, which makes them durable.

    An attachment is left out only while the outbox itself holds it. What a store has is for the store to say.
    """

    def __init__(
        self,
        outbox: Outbox,
        *,
        local_copy: Outbox | None = None,
        drops: DropCounter,
        cap: tuple[str, int] | None = None,
    ) -> None:
        """With `local_copy`, the destination takes only spans, and everything is kept there as well.

        `cap` is TRITON_TRACE_DIR and its MAX_DISK.
        """
        self.drops = drops
        self._span_outboxes = [outbox] if local_copy is None else [local_copy, outbox]
        self._cap = cap and DiskCap(*cap, self._span_outboxes, drops)
        self._attachment_outbox = local_copy or outbox
        self._spans: list[tuple[Mapping[str, Value], OtlpSpan, int]] = []
        self._attachments: dict[str, Attachment] = {}
        self._losses = Losses()
        self._message_of: dict[str, Message] = {}  # by digest
        self._written = False
        self.pending_bytes = 0

    def pop_has_written(self) -> bool:
        """Return whether a message was written since the last call."""
        written, self._written = self._written, False
        return written

    @property
    def is_full(self) -> bool:
        return self.pending_bytes >= _MESSAGE_BYTES

    def limit(self, max_disk: int) -> None:
        """Set the disk cap to the latest job's TRITON_TRACE_MAX_DISK."""
        if self._cap is not None:
            self._cap.limit(max_disk)

    def add_span(self, resource: Mapping[str, Value], span: Span, key: bytes | None = None) -> None:
        """Adds a span. With a key it is signed, if it is of a kind that actions run."""
        if span.span_id in self.drops.written_before:
            return
        size = _SPAN_OVERHEAD_BYTES + sum(len(key) + len(str(value)) for key, value in span.attributes.items())
        encoded = encoding.to_otlp(span)
        if key and span.attributes.get(common.KIND) in signatures.SIGNED_KINDS:
            encoded.attributes.add(key=common.HMAC).value.string_value = signatures.signature(key, resource, encoded)
        self._spans.append((resource, encoded, size))
        self.pending_bytes += size

    def add_attachment(self, attachment: Attachment) -> None:
        if attachment.digest not in self._attachments:
            self._attachments[attachment.digest] = attachment
            self.pending_bytes += len(attachment.data)

    def add_content(self, content: bytes, base: bytes | None = None) -> str:
        """Adds an attachment, as a delta when it has a base, and returns its digest."""
        digest = ids.digest(content)
        if len(content) > attachments.MAX_CONTENT_BYTES:
            self._losses.add("attachments", f"larger than {attachments.MAX_CONTENT_BYTES >> 20} MiB")
        elif base is None or base == content:
            if self._sending_position(digest) is None:
                self.add_attachment(attachments.whole(content))
        elif (self._sending_position(self.add_content(base)) or math.inf) > (self._sending_position(digest) or 0):
            self.add_attachment(attachments.delta(content, base))  # a delta is of use only after its base
        return digest

    def commit(self, converted: Mapping[str, int] | None = None) -> None:
        """Write all that was added to disk. On an OSError, what was not written is kept for the next call.

        `converted` says how far the journals have been read into what is committed.
        """
        while self._attachments:
            self._write_attachments()
        while self._spans:
            self._write_spans()
        losses, self._losses, self.pending_bytes = self._losses, Losses(), 0
        self.drops.record(losses, converted=converted)
        if self.drops.unreported:
            self._make_room([1] * len(self._span_outboxes), "spans")  # and if there is none, the counts still go
            with self.drops.reporting() as counts:
                for outbox in self._span_outboxes:
                    self._count_written(outbox.put_spans(encoding.encode(counts)))

    def commit_replay(
        self, recipe_id: str, spans: Sequence[tuple[Mapping[str, Value], Span]], made: Sequence[Attachment]
    ) -> bool:
        """Writes a replay's spans and attachments, which are kept or dropped together. False if they do not fit."""
        request, puts = encoding.encode(spans), [PutRequest(attachments=made)] if made else []
        if puts and puts[0].ByteSize() > _MESSAGE_BYTES:
            puts = [PutRequest(attachments=[each]) for each in made]
        if fits := self._make_room([each.ByteSize() for each in (*puts, request)], "passes"):
            for each in puts:
                self._count_written(self._attachment_outbox.put_attachments(each, pass_ir=True, recipe_id=recipe_id))
            self._count_written(self._attachment_outbox.put_spans(request, recipe_id=recipe_id))
        else:
            self._losses.add(PASS_IR, OVER_CAP)
        for backend_outbox in self._span_outboxes[1:]:  # which never gets IR
            if self._make_room([request.ByteSize()], "spans"):
                self._count_written(backend_outbox.put_spans(request))
            else:
                self._losses.add_spans(request, OVER_CAP)
        self.commit()
        return fits

    def _sending_position(self, digest: str) -> float | None:
        """Return an attachment's place in the order of sending, or None if it is not waiting to be sent."""
        if digest in self._attachments:
            return math.inf
        message = self._message_of.get(digest)
        return message.written_ns if message and message.path.exists() else None

    def _write_attachments(self) -> None:
        is_pack = next(iter(self._attachments.values())).encoding == ENCODING_PACK
        alike = [each for each in self._attachments.values() if (each.encoding == ENCODING_PACK) == is_pack]
        chosen = alike[: _count_for_one_message(len(each.data) for each in alike)]
        request = PutRequest(attachments=chosen)
        if self._make_room([request.ByteSize()], "passes" if is_pack else "attachments"):
            message = self._count_written(self._attachment_outbox.put_attachments(request, pass_ir=is_pack))
            if len(self._message_of) > _MAX_WRITTEN_DIGESTS:
                self._message_of.clear()
            self._message_of.update((each.digest, message) for each in chosen)
        else:
            self._losses.add(PASS_IR if is_pack else "attachments", OVER_CAP, len(chosen))
        for each in chosen:
            del self._attachments[each.digest]

    def _write_spans(self) -> None:
        count = _count_for_one_message(size for _, _, size in self._spans)
        request = encoding.encode((resource, span) for resource, span, _ in self._spans[:count])
        if self._make_room([request.ByteSize()] * len(self._span_outboxes), "spans"):
            for outbox in self._span_outboxes:
                self._count_written(outbox.put_spans(request))
        else:
            self._losses.add_spans(request, OVER_CAP)
        del self._spans[:count]

    def _make_room(self, sizes: Sequence[int], kind: str) -> bool:
        return self._cap is None or self._cap.make_room(sizes, kind)

    def _count_written(self, message: Message) -> Message:
        self._written = True
        if self._cap is not None:
            self._cap.add(message)
        return message


def _count_for_one_message(sizes: Iterable[int]) -> int:
    count = total = 0
    for size in sizes:
        total += size
        if count and total > _MESSAGE_BYTES:
            break
        count += 1
    return count
