"""Sends the outbox. A message is removed only once the destination has acknowledged it; what it refuses is kept."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import os
import queue
import random
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace.base import guard
from triton_trace.sidecar.export.client import CollectorClient
from triton_trace.sidecar.outbox.drops import DAMAGED, DropCounter, Losses, Ranges, content_label, has_only_drop_spans
from triton_trace.sidecar.outbox.encoding import span_count, spans_between
from triton_trace.spool.destination import Destination
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.outbox import Message, NewerOutboxError, Outbox, OutboxError
from triton_trace_proto.v1.attachments_pb2 import ENCODING_DELTA, Attachment, ClaimRecipeResponse

if TYPE_CHECKING:
    from triton_trace.sidecar.export.grpc_client import GrpcClient

# After these, no other message would be taken either. Any other failure may concern one message or one route.
_OUTAGES = (Failure.UNAVAILABLE, Failure.DENIED)
_ABOUT_THE_REQUEST = (Failure.REFUSED, Failure.TOO_LARGE)
_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 15.0
_LONG_PAUSE_SECONDS = 60.0
_IDLE_SECONDS = 5.0
_MAX_SHARE_OF_RETRIES = 0.05  # of the time, for sending a large backlog that is refused again and again
_SMALL_DELTA_BYTES = 512


@dataclasses.dataclass(frozen=True)
class Status:
    """The sender's state at one moment."""

    answering: bool = False  # the latest attempt got through, apart from the messages in `kept`
    problem: str | None = None
    failures: int = 0  # attempts that failed, in whole or in part
    denied: bool | None = None  # whether the destination refuses the credential; None until it has answered
    kept: frozenset[Message] = frozenset()  # refused or waiting on one that was, while the others are sent
    not_before: float = 0.0  # the end of the destination's Retry-After, on the monotonic clock

    @property
    def is_put_off(self) -> bool:
        """Whether the destination's Retry-After asks for a pause of more than a minute."""
        return self.not_before - time.monotonic() > _LONG_PAUSE_SECONDS


_Wakeup = enum.Enum("_Wakeup", "NEW_MESSAGE RETRY_NOW")


class OutboxSender:
    """Sends the outbox with retries. `run` has its own thread, so that a destination that hangs blocks nothing.

    Only that thread changes the sender. Another thread reads `status`, and its calls are passed on as events.
    """

    def __init__(self, outbox: Outbox, destination: Destination, drops: DropCounter) -> None:
        self.status = Status()
        self._outbox = outbox
        self._drops = drops
        self._destination = destination
        self._worker = f"{os.uname().nodename}-{os.urandom(4).hex()}"
        self._events: queue.SimpleQueue[_Wakeup | SendError] = queue.SimpleQueue()
        self._pause = _FIRST_PAUSE_SECONDS
        self._retry_at = 0.0
        self._refused: dict[Message, SendError] = {}  # since the last retry
        self._offered_ns: dict[Message, int] = {}  # attachments that stay until the spans that name them are sent
        self._stored: set[Message] = set()  # those of them that the collector has taken whole, with no failure since

    # Made when first used, so that a bad address or certificate is a problem to report, and the sidecar lives.
    @functools.cached_property
    def _collector(self) -> CollectorClient:
        return CollectorClient(self._destination)

    @functools.cached_property
    def _client(self) -> CollectorClient | GrpcClient:
        if not self._destination.grpc:
            return self._collector
        from triton_trace.sidecar.export import grpc_client

        return grpc_client.GrpcClient(self._destination)

    def notify(self) -> None:
        """Wake the sending thread, because the outbox has a new message."""
        self._events.put(_Wakeup.NEW_MESSAGE)

    def retry_now(self) -> None:
        """Cancel the backoff, because someone waits. The destination's own Retry-After still holds."""
        self._events.put(_Wakeup.RETRY_NOW)

    def claim(self, queued_us: Mapping[str, int], lease_seconds: int) -> ClaimRecipeResponse | None:
        """Ask the collector for a lease on one of these recipes. Return None if it cannot be reached now."""
        if not self.status.answering:
            return None
        try:
            return self._collector.claim(queued_us, lease_seconds, self._worker)
        except SendError as error:
            self._events.put(error)
            return None

    def run(self) -> None:
        while True:
            now = time.monotonic()
            retry_in = max(self._retry_at, self.status.not_before) - now
            if retry_in <= 0 or (self.status.answering and self.status.not_before <= now):
                try:
                    self.send_all(retry=retry_in <= 0)
                except Exception as error:
                    guard.report_internal_error("sidecar.sender", error)
                    self._record_failure(SendError(f"sending failed: {error}", Failure.UNAVAILABLE))
            retry_in = max(self._retry_at, self.status.not_before) - time.monotonic()
            self._handle_events(_IDLE_SECONDS if self.status.problem is None else max(retry_in, 0))

    def send_all(self, *, retry: bool = True) -> None:
        """Try to send every message once. Without `retry`, skip those that were refused before."""
        if retry:
            self._refused.clear()
            self._offered_ns = {each: ns for each, ns in self._offered_ns.items() if each not in self.status.kept}
        began, refused_before = time.monotonic(), len(self._refused)
        try:
            if not self.status.answering:
                self._probe()
            messages = self._outbox.messages()
            for message in messages:
                if message not in self._refused and message not in self._offered_ns:
                    self._try_message(message)
            kept = self._release_attachments(messages)
        except SendError as error:
            self._record_failure(error)
            return
        if not self._refused:
            self._pause = _FIRST_PAUSE_SECONDS
            self.status = Status(answering=True, failures=self.status.failures, denied=False)
        elif len(self._refused) > refused_before:
            longest_pause = max(_MAX_PAUSE_SECONDS, (time.monotonic() - began) / _MAX_SHARE_OF_RETRIES)
            self._record_failure(next(iter(self._refused.values())), kept, longest_pause)
        else:
            self.status = dataclasses.replace(self.status, kept=kept)

    def _handle_events(self, timeout: float) -> None:
        with contextlib.suppress(queue.Empty):
            event = self._events.get(timeout=timeout)
            while True:
                if isinstance(event, SendError):
                    self._record_failure(event)
                elif event is _Wakeup.RETRY_NOW:
                    self._pause, self._retry_at = _FIRST_PAUSE_SECONDS, 0.0
                event = self._events.get_nowait()

    def _probe(self) -> None:
        try:
            self._client.probe()
        except SendError as error:
            if error.failure not in _ABOUT_THE_REQUEST:  # a backend may dislike an empty request
                raise
        self.status = Status(answering=True, failures=self.status.failures, denied=False)

    def _record_failure(
        self, error: SendError, kept: frozenset[Message] | None = None, longest_pause: float = _MAX_PAUSE_SECONDS
    ) -> None:
        """Publish a failure in `status`, and schedule the retry. `kept` is given if only some messages failed."""
        guard.debug(str(error))
        now = time.monotonic()
        self._stored.clear()  # what answers next may have an empty store
        # With jitter, so that a fleet does not come back all at once.
        self._retry_at = now + self._pause * random.uniform(0.7, 1.3)
        self._pause = min(self._pause * 2, longest_pause)
        self.status = Status(
            answering=kept is not None,
            problem=str(error),
            failures=self.status.failures + 1,
            denied=error.failure is Failure.DENIED or self.status.denied,
            kept=kept or frozenset(),
            not_before=now + error.retry_after,
        )

    def _try_message(self, message: Message, *, is_last_offer: bool = False) -> None:
        """Send one message. Raise SendError for an outage, and record any other failure in `_refused`."""
        with self._drops.sending(message):
            try:
                if self._drops.unsent(message) == []:  # only its removal failed
                    self._drops.record(Losses(), {message: []})
                elif message.kind == "spans":
                    self._send_spans(message)
                else:
                    self._send_attachments(message, is_last_offer=is_last_offer)
            except FileNotFoundError:  # dropped for the disk cap
                pass
            except NewerOutboxError as error:
                self._refused[message] = SendError(str(error), Failure.REFUSED)
            except OutboxError:
                losses = Losses()
                losses.add("messages", DAMAGED)
                self._drops.record(losses, {message: []})
            except SendError as error:
                if error.failure in _OUTAGES:
                    raise
                self._refused[message] = error

    def _release_attachments(self, messages: Sequence[Message]) -> frozenset[Message]:
        """Removes the attachments that no waiting span can name. Returns all messages that a refusal keeps.

        Until then they stay, so that a redirect, or a collector that comes back empty, gets spans with their IR.
        """
        present = set(self._outbox.messages())
        self._offered_ns = {message: ns for message, ns in self._offered_ns.items() if message in present}
        self._refused = {message: error for message, error in self._refused.items() if message in present}
        self._stored &= present
        kept, next_spans = set(self._refused), {}
        upcoming = None
        for message in sorted(present, key=lambda message: message.path, reverse=True):
            upcoming = message if message.kind == "spans" else upcoming
            next_spans[message] = upcoming
        for message in messages:
            if message in self._offered_ns and message not in self._refused:
                spans = next_spans[message]
                if spans is not None and spans.written_ns <= self._offered_ns[message]:
                    kept.update([message] if spans in kept else [])
                elif message in self._stored:
                    self._drops.record(Losses(), {message: []})
                else:
                    self._try_message(message, is_last_offer=True)
        return frozenset(kept | self._refused.keys())

    def _send_attachments(self, message: Message, *, is_last_offer: bool) -> None:
        refusals = self._upload(self._missing_at_collector(message.attachments().attachments))
        if not is_last_offer:
            self._offered_ns[message] = time.time_ns()
            if not refusals:
                self._stored.add(message)
                self._drops.mark_delivered(message)
            return
        earlier = (each for each in self._refused if each.kind != "spans" and each.path < message.path)
        if refusals and (holder := next(earlier, None)):  # it may hold the bases that these lack
            raise self._refused[holder]
        losses = Losses()
        for reason in refusals:
            losses.add(content_label(message), reason)
        self._drops.record(losses, {message: []})

    def _missing_at_collector(self, offered: Sequence[Attachment]) -> list[Attachment]:
        """Ask the collector which of these attachments it lacks, and return those.

        Small deltas hold little but the rank's folder. When the first and the last are new, so is that folder, and
        asking about the others would only say their digests once more.
        """
        small = [a.digest for a in offered if a.encoding == ENCODING_DELTA and len(a.data) <= _SMALL_DELTA_BYTES]
        unasked = set(small[1:-1])
        missing = set(self._find_missing([each.digest for each in offered if each.digest not in unasked]))
        if unasked:
            missing.update(unasked if missing >= {small[0], small[-1]} else self._find_missing(small[1:-1]))
        return [each for each in offered if each.digest in missing]

    def _find_missing(self, digests: list[str]) -> list[str]:
        try:
            return self._collector.find_missing(digests)
        except SendError as error:
            if error.failure not in _ABOUT_THE_REQUEST:
                raise
            return digests

    def _upload(self, attachments: list[Attachment]) -> list[str]:
        """Upload attachments, in halves if too large. Return the reason for each that the collector found invalid."""
        try:
            invalid = self._collector.put(attachments) if attachments else []
        except SendError as error:
            if error.failure is not Failure.TOO_LARGE or not (middle := len(attachments) // 2):
                raise
            try:
                first = self._upload(attachments[:middle])
            except SendError as refusal:
                if refusal.failure is Failure.TOO_LARGE:  # one that is too large holds back none of the others
                    self._upload(attachments[middle:])
                raise
            return first + self._upload(attachments[middle:])
        return [f"the collector refused it: {each.reason}" for each in invalid]

    def _send_spans(self, message: Message) -> None:
        """Send a message's spans, in halves if too large. Raise the first failure after trying all the parts."""
        for each, error in self._refused.items() if message.recipe_id else ():
            if each.recipe_id == message.recipe_id:  # a replay's result must not arrive without its pass IR
                raise error
        request, losses = message.spans(), Losses()
        whole = [(0, span_count(request))]
        parts = list(self._drops.unsent(message) or whole)
        unsent: Ranges = []
        failure: SendError | None = None
        while parts:
            start, stop = parts.pop(0)
            try:
                self._send_part(spans_between(request, start, stop), losses)
            except SendError as error:
                if error.failure is Failure.TOO_LARGE and (middle := (start + stop) // 2) > start:
                    parts[:0] = [(start, middle), (middle, stop)]
                    continue
                unsent.append((unsent.pop()[0] if unsent and unsent[-1][1] == start else start, stop))
                if error.failure in _OUTAGES:
                    unsent, parts, failure = unsent + parts, [], error
                failure = failure or error
        if unsent != whole:
            self._drops.record(losses, {message: unsent})
        if failure is not None:
            raise failure

    def _send_part(self, part: ExportTraceServiceRequest, losses: Losses) -> None:
        # OTLP does not say which spans a partial success rejects, and forbids sending them again.
        partial = self._client.send_spans(part).partial_success
        if partial.rejected_spans > 0 and not has_only_drop_spans(part):
            losses.add("spans", f"the destination refused them: {partial.error_message}", partial.rejected_spans)
