"""Counts what the sidecar could not keep or deliver. The counts travel as spans, and stay in the spool too."""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan

from triton_trace import clock, guard
from triton_trace.journal import Attributes, Span
from triton_trace.sidecar.encoding import spans_between
from triton_trace_proto import folder, ids
from triton_trace_proto.names import common
from triton_trace_proto.outbox import Message, OutboxError, write_durably

DAMAGED = "the outbox is damaged"
_MAX_REASON_CHARACTERS = 200


def dropped_span(trace_id: str, what: str, reason: str, count: int) -> Span:
    now = clock.now_ns()
    attributes: Attributes = {
        common.KIND: common.KIND_DROPPED,
        common.DROPPED_WHAT: what,
        common.DROPPED_REASON: reason,
        common.DROPPED_COUNT: count,
    }
    return Span("dropped", trace_id, ids.span_id(trace_id), None, now, now, attributes, error=reason)


def read_tally(spool: folder.Spool) -> list[tuple[str, str, int]]:
    """What, why and how many, for when the destination never got the counts either."""
    try:
        return [(str(what), str(reason), int(count)) for what, reason, count in json.loads(_tally(spool).read_text())]
    except (OSError, ValueError, TypeError):
        return []


class Drops:
    """Shared by the sidecar's two threads."""

    def __init__(self, spool: folder.Spool | None = None) -> None:
        self._spool = spool
        self._lock = threading.RLock()
        self._sending: Path | None = None
        # Of a message that is partly or wholly dealt with but still there: how many of its last spans are not.
        self.left: dict[Path, int] = {}
        self.total = 0
        self._unreported: Counter[tuple[str, str, str | None]] = Counter()
        self._untallied: Counter[tuple[str, str]] = Counter()

    @property
    def unreported(self) -> bool:
        return bool(self._unreported)

    def count(self, what: str, reason: str, count: int = 1, job: str | None = None) -> None:
        reason = reason[:_MAX_REASON_CHARACTERS]
        guard.debug(f"dropped {count} {what}: {reason}")
        with self._lock:
            self._unreported[what, reason, job] += count
            self._untallied[what, reason] += count
            self.total += count

    @contextlib.contextmanager
    def sending(self, message: Message) -> Iterator[None]:
        """A message that is on the wire is not evicted: it might arrive, and be counted as dropped too."""
        with self._lock:
            self._sending = message.path
        try:
            yield
        finally:
            self._sending = None

    def evict(self, message: Message, reason: str) -> bool:
        """Removes a message and counts what was left of it. Raises FileNotFoundError if it is gone already."""
        with self._lock:
            if message.path == self._sending:
                return False
            try:
                content = message.spans() if message.kind == "spans" else len(message.attachments().attachments)
            except OutboxError:
                content = None
            message.path.unlink()  # first, so that one which stays is not counted again and again
            left = self.left.pop(message.path, None)
            if left == 0:
                return True
            if content is None:
                self.count("messages", DAMAGED)
            elif isinstance(content, int):
                self.count(what_is_in(message), reason, content)
            else:
                self.count_spans(content if left is None else spans_between(content, -left, None), reason)
            return True

    def count_spans(self, request: ExportTraceServiceRequest, reason: str, *, refused: bool = False) -> None:
        """Counts among the spans are carried over, unless the destination `refused` them: it would do so for ever."""
        lost: Counter[str | None] = Counter()
        for job, span in _spans(request):
            if span.name != "dropped":
                lost[job] += 1
            elif not refused:
                values = {attribute.key: attribute.value for attribute in span.attributes}
                key = (values[common.DROPPED_WHAT].string_value, values[common.DROPPED_REASON].string_value, job)
                with self._lock:
                    self._unreported[key] += values[common.DROPPED_COUNT].int_value
        for job, count in lost.items():
            self.count("spans", reason, count, job)

    def take_spans(self) -> list[tuple[Attributes, Span]]:
        with self._lock:
            unreported, self._unreported = self._unreported, Counter()
            untallied, self._untallied = self._untallied, Counter()
        if untallied and self._spool is not None:
            untallied.update({(what, reason): count for what, reason, count in read_tally(self._spool)})
            rows = [[what, reason, count] for (what, reason), count in untallied.most_common(100)]
            with contextlib.suppress(OSError):
                write_durably(_tally(self._spool), json.dumps(rows).encode())
        host: Attributes = {common.SERVICE_NAME: common.DEFAULT_SERVICE, common.HOST_NAME: os.uname().nodename}
        return [
            ({**host, common.JOB: job}, dropped_span(ids.new_trace_id(), what, reason, count))
            for (what, reason, job), count in unreported.items()
        ]


def what_is_in(message: Message) -> str:
    return "pass IR" if message.kind == "passes" else message.kind


def holds_only_counts(request: ExportTraceServiceRequest) -> bool:
    return all(span.name == "dropped" for _, span in _spans(request))


def _spans(request: ExportTraceServiceRequest) -> Iterator[tuple[str | None, OtlpSpan]]:
    for group in request.resource_spans:
        job = next((each.value.string_value for each in group.resource.attributes if each.key == common.JOB), None)
        for scope in group.scope_spans:
            for span in scope.spans:
                yield job, span


def _tally(spool: folder.Spool) -> Path:
    return Path(spool.path, "drops.json")
