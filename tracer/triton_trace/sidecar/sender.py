"""Sends the outbox. A message is removed only once it is acknowledged, or refused for good and counted."""

from __future__ import annotations

import contextlib
import functools
import os
import random
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace import guard
from triton_trace.destination import Destination
from triton_trace.sidecar.client import CollectorClient
from triton_trace.sidecar.drops import DAMAGED, Drops, holds_only_counts, what_is_in
from triton_trace.sidecar.encoding import span_count, spans_between
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.outbox import Message, NewerOutboxError, Outbox, OutboxError
from triton_trace_proto.v1.attachments_pb2 import ENCODING_DELTA, Attachment, ClaimRecipeResponse

if TYPE_CHECKING:
    from triton_trace.sidecar.grpc_client import GrpcClient

_MALFORMED = (Failure.REFUSED,)
_TOO_LARGE = Failure.TOO_LARGE
# These concern one message or one route, so the rest of the outbox is still tried.
_PARTICULAR = (Failure.WRONG_ADDRESS, Failure.SERVER_ERROR)
_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 15.0
_LONG_PAUSE_SECONDS = 60.0
_IDLE_SECONDS = 5.0
_SMALL_DELTA_BYTES = 512


class Sender:
    """`run` has a thread of its own, so that a destination that hangs holds up nothing else."""

    def __init__(self, outbox: Outbox, destination: Destination, drops: Drops) -> None:
        self._outbox = outbox
        self._drops = drops
        self._destination = destination
        self._worker = f"{os.uname().nodename}-{os.urandom(4).hex()}"
        self._wake = threading.Event()
        self._pause = _FIRST_PAUSE_SECONDS
        self._retry_at = 0.0
        self._told_to_wait_until = 0.0
        self._trouble_is_particular = False
        self.answering = False
        self.problem: str | None = None
        self.refused: bool | None = None  # whether the destination last refused the credential
        self.failures = 0

    # Made when first used, so that a bad address or certificate is a problem to report, and the sidecar lives.
    @functools.cached_property
    def _collector(self) -> CollectorClient:
        return CollectorClient(self._destination)

    @functools.cached_property
    def _client(self) -> CollectorClient | GrpcClient:
        if not self._destination.grpc:
            return self._collector
        from triton_trace.sidecar import grpc_client

        return grpc_client.GrpcClient(self._destination)

    @property
    def is_put_off(self) -> bool:
        """Whether the destination has asked for a longer pause than anyone would sit through."""
        return self._told_to_wait_until - time.monotonic() > _LONG_PAUSE_SECONDS

    def notify(self) -> None:
        """There is a new message."""
        self._wake.set()

    def retry_now(self) -> None:
        """Someone waits. The destination's own Retry-After still holds."""
        self._pause, self._retry_at = _FIRST_PAUSE_SECONDS, 0.0
        self._wake.set()

    def claim(self, recipe_ids: Sequence[str], lease_seconds: int) -> ClaimRecipeResponse | None:
        """None when the collector cannot be asked now."""
        if not self.answering and not self._trouble_is_particular:
            return None
        try:
            return self._collector.claim(recipe_ids, int(lease_seconds), self._worker)
        except SendError as error:
            self._failed(error)
            return None

    def run(self) -> None:
        while True:
            self._wake.clear()
            pause = max(self._retry_at, self._told_to_wait_until) - time.monotonic()
            if pause > 0:
                self._wake.wait(pause)
                continue
            try:
                self.send_all()
            except Exception as error:
                guard.fault("sidecar.sender", error)
                self._failed(SendError(f"sending failed: {error}"))
            if self.problem is None:
                self._wake.wait(_IDLE_SECONDS)

    def send_all(self) -> None:
        """One attempt at every message. `problem` then says whether any is left."""
        particular = None
        try:
            if not self.answering:
                self._probe()
            for message in self._outbox.messages():
                try:
                    self._send(message, is_next=particular is None)
                except SendError as error:
                    if error.failure not in _PARTICULAR:
                        raise
                    particular = error
        except SendError as error:
            particular = error
        if particular is not None:
            self._failed(particular)
            self._trouble_is_particular = particular.failure in _PARTICULAR
        else:
            self.answering, self.problem, self._pause = True, None, _FIRST_PAUSE_SECONDS

    def _probe(self) -> None:
        try:
            self._client.probe()
        except SendError as error:
            if error.failure not in (*_MALFORMED, _TOO_LARGE):  # a backend may dislike an empty request
                raise
        self.answering, self.problem, self.refused = True, None, False

    def _failed(self, error: SendError) -> None:
        guard.debug(str(error))
        if error.failure is Failure.DENIED:
            self.refused = True
        now, self._trouble_is_particular = time.monotonic(), False
        self.answering, self.problem, self.failures = False, str(error), self.failures + 1
        self._told_to_wait_until = now + (error.retry_after or 0)
        # With jitter, so that a fleet does not come back all at once.
        self._retry_at = now + self._pause * random.uniform(0.7, 1.3)
        self._pause = min(self._pause * 2, _MAX_PAUSE_SECONDS)
        self._wake.set()

    def _send(self, message: Message, *, is_next: bool) -> None:
        """`is_next` unless an earlier message still waits.

        Drops are counted before their message is removed, or the work could seem done with nothing dropped.
        """
        with self._drops.sending(message):
            try:
                if self._drops.left.get(message.path) == 0:
                    pass  # only its removal failed
                elif message.kind == "spans":
                    self._send_spans(message)
                else:
                    refusals = self._put(self._needed(message.attachments().attachments))
                    if refusals and not is_next:  # the earlier one may hold the bases that these lack
                        return
                    for reason in refusals:
                        self._drops.count(what_is_in(message), reason)
            except FileNotFoundError:  # dropped for the disk cap
                return
            except NewerOutboxError as error:
                raise SendError(str(error), Failure.SERVER_ERROR) from None
            except OutboxError:
                self._drops.count("messages", DAMAGED)
            self._drops.left[message.path] = 0
            message.remove()
            del self._drops.left[message.path]

    def _needed(self, offered: Sequence[Attachment]) -> list[Attachment]:
        """Those that the collector lacks.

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
            if error.failure not in (*_MALFORMED, _TOO_LARGE):
                raise
            return digests

    def _send_spans(self, message: Message) -> None:
        request = message.spans()
        total = span_count(request)
        try:
            self._send_part(message, request, total - self._drops.left.get(message.path, total), total)
        except SendError:
            if (left := self._drops.left.get(message.path, total)) < total:
                with contextlib.suppress(OSError):  # so that a later sidecar does not send the others again
                    message.rewrite(spans_between(request, -left, None))
            raise

    def _send_part(self, message: Message, request: ExportTraceServiceRequest, start: int, stop: int) -> None:
        part = spans_between(request, start, stop)
        try:
            partial = self._client.send_spans(part).partial_success
        except SendError as error:
            if error.failure == _TOO_LARGE and (middle := (start + stop) // 2) > start:
                self._send_part(message, request, start, middle)
                self._send_part(message, request, middle, stop)
            elif error.failure in (*_MALFORMED, _TOO_LARGE):
                self._drops.count_spans(part, str(error), refused=True)
            else:
                raise
        else:
            if partial.rejected_spans > 0 and not holds_only_counts(part):
                reason = f"the destination refused them: {partial.error_message}"
                self._drops.count("spans", reason, partial.rejected_spans)
        self._drops.left[message.path] = span_count(request) - stop

    def _put(self, attachments: list[Attachment]) -> list[str]:
        """Returns the reason for each that was refused for good."""
        try:
            refused = self._collector.put(attachments) if attachments else []
        except SendError as error:
            if error.failure == _TOO_LARGE and (middle := len(attachments) // 2):
                return self._put(attachments[:middle]) + self._put(attachments[middle:])
            if error.failure in (*_MALFORMED, _TOO_LARGE):
                return [str(error)] * len(attachments)
            raise
        return [f"the collector refused it: {refusal.reason}" for refusal in refused]
