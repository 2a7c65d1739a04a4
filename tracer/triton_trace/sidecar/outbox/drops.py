"""Counts what the sidecar could not keep or deliver, exactly once even if it is killed.

One file of the spool holds the counts together with what they cover: how far each journal has been converted, and which
messages are only waiting to be removed. The counts also go to the destination, as spans whose ids are in that file.
"""

import contextlib
import os
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span as OtlpSpan

from triton_trace.base import clock, guard
from triton_trace.journal import Attributes, Span
from triton_trace.sidecar.outbox.encoding import span_count, spans_between
from triton_trace_proto import folder, ids
from triton_trace_proto.names import common
from triton_trace_proto.outbox import Message, NewerOutboxError, Outbox, OutboxError, write_durably

DAMAGED = "the outbox is damaged"
PASS_IR = "pass IR"
_MAX_REASON_CHARACTERS = 200
_MAX_TOTALS = 100
_SPAN_MESSAGES_PER_COMMIT = 3

Ranges = list[tuple[int, int]]  # of a message's spans, each as start and stop


class Loss(NamedTuple):
    what: str
    reason: str
    job: str | None


class Losses:
    """Collects counts of dropped data until `DropCounter.record` saves them."""

    def __init__(self) -> None:
        self.new: Counter[Loss] = Counter()
        self.recounted: Counter[Loss] = Counter()  # counted before, in a span that is now dropped itself

    def __bool__(self) -> bool:
        return bool(self.new or self.recounted)

    def add(self, what: str, reason: str, count: int = 1, job: str | None = None) -> None:
        guard.debug(f"dropped {count} {what}: {reason}")
        self.new[Loss(what, reason[:_MAX_REASON_CHARACTERS], job)] += count

    def add_spans(self, request: ExportTraceServiceRequest, reason: str) -> None:
        lost: Counter[str | None] = Counter()
        for job, span in _spans_with_job(request):
            if span.name == "dropped":
                values = {attribute.key: attribute.value for attribute in span.attributes}
                loss = Loss(values[common.DROPPED_WHAT].string_value, values[common.DROPPED_REASON].string_value, job)
                self.recounted[loss] += values[common.DROPPED_COUNT].int_value
            else:
                lost[job] += 1
        for job, count in lost.items():
            self.add("spans", reason, count, job)


class _SavedCounts(msgspec.Struct):
    totals: list[tuple[str, str, int]] = []  # what, why and how many
    unreported: dict[str, tuple[Loss, int]] = {}  # not in the outbox yet, by the trace id of the span to come
    unsent: dict[str, Ranges] = {}  # by the name of a message that is partly done with; empty if wholly
    converted: dict[str, int] = {}  # by journal: the number of its first record that is neither kept nor counted


class DropCounter:
    """Keeps the spool's counts of dropped data, for both threads of the sidecar. Without a spool it saves nothing."""

    def __init__(self, spool: folder.Spool | None = None) -> None:
        self._spool = spool
        self._lock = threading.RLock()
        self._state = _SavedCounts() if spool is None else _load_state(spool)
        self._sending: Message | None = None
        self._delivered: set[Message] = set()
        self.total = 0  # since this was made
        self.written_before: set[str] = set()  # ids of spans that the last sidecar may have written and not recorded
        if spool is not None:
            self._resume_after_restart(Outbox(spool.outbox).messages())

    @property
    def unreported(self) -> bool:
        return bool(self._state.unreported)

    def converted(self, journal: str) -> int:
        """Return the number of a journal's first record that has been neither converted nor counted as dropped."""
        return self._state.converted.get(journal, 0)

    def unsent(self, message: Message) -> Ranges | None:
        """Return the ranges of a message's spans that are still to be sent: None for all, and empty for none."""
        return self._state.unsent.get(message.path.name)

    def record(
        self,
        losses: Losses,
        unsent: Mapping[Message, Ranges] | None = None,
        converted: Mapping[str, int] | None = None,
    ) -> None:
        """Saves the losses in one step with what they cover, then removes the messages of which nothing is unsent."""
        with self._lock:
            state, unsent = self._state, unsent or {}
            totals = Counter({(what, reason): count for what, reason, count in state.totals})
            for loss, count in losses.new.items():
                totals[loss.what, loss.reason] += count
                self.total += count
            state.totals = [(what, reason, count) for (what, reason), count in totals.most_common(_MAX_TOTALS)]
            state.unreported |= {ids.new_trace_id(): each for each in (losses.new + losses.recounted).items()}
            state.unsent |= {message.path.name: ranges for message, ranges in unsent.items()}
            has_advanced = converted is not None and converted != state.converted
            state.converted = state.converted if converted is None else dict(converted)
            if losses or has_advanced or any(unsent.values()):
                self._save()
            for message in reversed(list(unsent)):  # spans first, so that no reader takes them in without their IR
                if not unsent[message]:
                    message.remove()
                    del state.unsent[message.path.name]
                    self._delivered.discard(message)

    @contextlib.contextmanager
    def sending(self, message: Message) -> Iterator[None]:
        """Protect a message from eviction while it is sent: it could arrive, and be counted as dropped too."""
        with self._lock:
            self._sending = message
        try:
            yield
        finally:
            self._sending = None

    def mark_delivered(self, message: Message) -> None:
        """Note that the destination has these attachments, so that evicting them does not count as a loss."""
        with self._lock:
            self._delivered.add(message)

    def evict(self, messages: Sequence[Message], reason: str) -> list[Message]:
        """Removes messages and counts what was unsent in them. Returns those that it removed."""
        with self._lock:
            losses, evicted = Losses(), []
            for message in messages:
                with contextlib.suppress(FileNotFoundError, NewerOutboxError):  # gone meanwhile, or not ours to judge
                    if message != self._sending:
                        self._count_unsent(message, reason, losses)
                        evicted.append(message)
            self.record(losses, {message: [] for message in evicted})
            return evicted

    @contextlib.contextmanager
    def reporting(self) -> Iterator[list[tuple[Attributes, Span]]]:
        """Yield the unreported counts as spans for the outbox, and mark them reported unless the block raises."""
        with self._lock:
            host: Attributes = {common.SERVICE_NAME: common.DEFAULT_SERVICE, common.HOST_NAME: os.uname().nodename}
            yield [
                ({**host, common.JOB: loss.job}, dropped_span(trace_id, loss.what, loss.reason, count))
                for trace_id, (loss, count) in self._state.unreported.items()
            ]
            self._state.unreported = {}
            self._save()

    def _resume_after_restart(self, messages: Sequence[Message]) -> None:
        state = self._state
        unsent, state.unsent = state.unsent, {}
        with contextlib.suppress(OSError):
            self.record(Losses(), {each: unsent[each.path.name] for each in messages if each.path.name in unsent})
        for message in [each for each in messages if each.kind == "spans"][-_SPAN_MESSAGES_PER_COMMIT:]:
            with contextlib.suppress(OSError, OutboxError, NewerOutboxError):
                self.written_before.update(span.span_id.hex() for _, span in _spans_with_job(message.spans()))
        for trace_id in [each for each in state.unreported if ids.span_id(each) in self.written_before]:
            del state.unreported[trace_id]

    def _count_unsent(self, message: Message, reason: str, losses: Losses) -> None:
        unsent = self.unsent(message)
        if unsent == [] or message in self._delivered:
            return
        try:
            if message.kind == "recipes":
                losses.add("waiting replays", reason)
            elif message.recipe_id:  # a replay counts as one, whatever its messages
                if message.kind == "spans" and message.path.exists():
                    losses.add(PASS_IR, reason)
            elif message.kind == "spans":
                request = message.spans()
                for start, stop in unsent or [(0, span_count(request))]:
                    losses.add_spans(spans_between(request, start, stop), reason)
            else:
                losses.add(content_label(message), reason, len(message.attachments().attachments))
        except OutboxError:
            losses.add("messages", DAMAGED)

    def _save(self) -> None:
        if self._spool is not None:
            with contextlib.suppress(OSError):  # on a full disk, removing messages must go on
                write_durably(Path(self._spool.drops_file), msgspec.json.encode(self._state))


def dropped_span(trace_id: str, what: str, reason: str, count: int) -> Span:
    now = clock.now_ns()
    attributes: Attributes = {
        common.KIND: common.KIND_DROPPED,
        common.DROPPED_WHAT: what,
        common.DROPPED_REASON: reason,
        common.DROPPED_COUNT: count,
    }
    return Span("dropped", trace_id, ids.span_id(trace_id), None, now, now, attributes, error=reason)


def read_drop_totals(spool: folder.Spool) -> list[tuple[str, str, int]]:
    """Read from the spool what was dropped, why and how many. The destination may never have got these counts."""
    return _load_state(spool).totals


def content_label(message: Message) -> str:
    """Return what a message holds, in the words of a drop count."""
    return PASS_IR if message.kind == "passes" else message.kind


def has_only_drop_spans(request: ExportTraceServiceRequest) -> bool:
    return all(span.name == "dropped" for _, span in _spans_with_job(request))


def _spans_with_job(request: ExportTraceServiceRequest) -> Iterator[tuple[str | None, OtlpSpan]]:
    for group in request.resource_spans:
        job = next((each.value.string_value for each in group.resource.attributes if each.key == common.JOB), None)
        for scope in group.scope_spans:
            for span in scope.spans:
                yield job, span


def _load_state(spool: folder.Spool) -> _SavedCounts:
    try:
        saved = msgspec.json.decode(Path(spool.drops_file).read_bytes(), type=_SavedCounts | list[tuple[str, str, int]])
    except (OSError, ValueError, msgspec.DecodeError):
        return _SavedCounts()
    # The first release saved only the totals.
    return saved if isinstance(saved, _SavedCounts) else _SavedCounts(totals=saved)
