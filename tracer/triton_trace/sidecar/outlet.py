"""Where the sidecar's output goes: into the right outbox, in messages of bounded size, within the disk cap."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping

from opentelemetry.sdk.trace import ReadableSpan

from triton_trace.journal import Span, Value
from triton_trace.sidecar import encoding
from triton_trace.sidecar.disk_cap import OVER_CAP, DiskCap
from triton_trace.sidecar.drops import Drops
from triton_trace_proto import attachments, ids
from triton_trace_proto.outbox import Outbox
from triton_trace_proto.v1.attachments_pb2 import ENCODING_PACK, Attachment, PutRequest

_MESSAGE_BYTES = 3 << 20  # gRPC servers refuse more than 4 MiB by default
_SPAN_OVERHEAD_BYTES = 100
# A store keeps an attachment that no span names for an hour, so one that was put this recently need not be again.
_REMEMBER_SECONDS = 600


class Outlet:
    """Collects spans and attachments until `commit`, which makes them durable."""

    def __init__(
        self, outbox: Outbox, *, local_copy: Outbox | None = None, drops: Drops, cap: tuple[str, int] | None = None
    ) -> None:
        """With `local_copy`, the destination takes only spans, and everything is kept there as well.

        `cap` is TRITON_TRACE_DIR and its MAX_DISK.
        """
        self.drops = drops
        self._span_outboxes = [outbox] if local_copy is None else [local_copy, outbox]
        self._cap = cap and DiskCap(*cap, self._span_outboxes, drops)
        self._attachment_outbox = local_copy or outbox
        self._spans: list[tuple[Mapping[str, Value], ReadableSpan, int]] = []
        self._attachments: dict[str, Attachment] = {}
        self._remembered: set[str] = set()
        self._forget_at = 0.0
        self._written = False
        self.pending_bytes = 0

    def take_written(self) -> bool:
        """Whether a message was written since this was last asked."""
        written, self._written = self._written, False
        return written

    @property
    def is_full(self) -> bool:
        return self.pending_bytes >= _MESSAGE_BYTES

    def limit(self, max_disk: int) -> None:
        """The latest job's MAX_DISK holds."""
        if self._cap is not None:
            self._cap.limit(max_disk)

    def add_span(self, resource: Mapping[str, Value], span: Span) -> None:
        size = _SPAN_OVERHEAD_BYTES + sum(len(key) + len(str(value)) for key, value in span.attributes.items())
        self._spans.append((resource, encoding.to_sdk(span), size))
        self.pending_bytes += size

    def add_attachment(self, attachment: Attachment) -> None:
        if not self._has(attachment.digest):
            self._attachments[attachment.digest] = attachment
            self.pending_bytes += len(attachment.data)

    def add_content(self, content: bytes, base: bytes | None = None) -> str:
        """Adds an attachment, as a delta when it has a base, and returns its digest."""
        digest = ids.digest(content)
        if len(content) > attachments.MAX_CONTENT_BYTES:
            self.drops.count("attachments", f"larger than {attachments.MAX_CONTENT_BYTES >> 20} MiB")
        elif not self._has(digest):
            if base is None or base == content:
                self.add_attachment(attachments.whole(content))
            else:
                self.add_content(base)
                self.add_attachment(attachments.delta(content, base))
        return digest

    def commit(self) -> None:
        """Raises OSError when the disk fails. What was not written is then kept for the next call."""
        self._written |= bool(self._attachments or self._spans or self.drops.unreported)
        while self._attachments:
            self._write_attachments()
        while self._spans:
            self._write_spans()
        for resource, span in self.drops.take_spans():
            self.add_span(resource, span)
        while self._spans:
            self._write_spans(exempt=True)
        self.pending_bytes = 0

    def _has(self, digest: str) -> bool:
        if time.monotonic() > self._forget_at:
            self._remembered, self._forget_at = set(), time.monotonic() + _REMEMBER_SECONDS
        return digest in self._attachments or digest in self._remembered

    def _write_attachments(self) -> None:
        is_pack = next(iter(self._attachments.values())).encoding == ENCODING_PACK
        alike = [each for each in self._attachments.values() if (each.encoding == ENCODING_PACK) == is_pack]
        chosen = alike[: _how_many_fit(len(each.data) for each in alike)]
        request = PutRequest(attachments=chosen)
        if self._make_room(request.ByteSize(), "passes" if is_pack else "attachments"):
            self._attachment_outbox.put_attachments(request, pass_ir=is_pack)
            self._remembered.update(each.digest for each in chosen)
        else:
            self.drops.count("pass IR" if is_pack else "attachments", OVER_CAP, len(chosen))
        for each in chosen:
            del self._attachments[each.digest]

    def _write_spans(self, *, exempt: bool = False) -> None:
        """`exempt` from the cap are the few spans that say what it made us drop."""
        count = _how_many_fit(size for _, _, size in self._spans)
        groups: dict[int, tuple[Mapping[str, Value], list[ReadableSpan]]] = {}
        for resource, span, _ in self._spans[:count]:
            groups.setdefault(id(resource), (resource, []))[1].append(span)
        request = encoding.encode(groups.values())
        if exempt or self._make_room(request.ByteSize() * len(self._span_outboxes), "spans"):
            for outbox in self._span_outboxes:
                outbox.put_spans(request)
        else:
            self.drops.count_spans(request, OVER_CAP)
        del self._spans[:count]

    def _make_room(self, size: int, kind: str) -> bool:
        if self._cap is None:
            return True
        evictions = self._cap.evictions
        fits = self._cap.make_room(size, kind)
        if self._cap.evictions != evictions:
            self._remembered = set()
        return fits


def _how_many_fit(sizes: Iterable[int]) -> int:
    count = total = 0
    for size in sizes:
        total += size
        if count and total > _MESSAGE_BYTES:
            break
        count += 1
    return count
