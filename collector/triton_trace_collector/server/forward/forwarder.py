"""Keeps spans in an outbox until the other backend has them."""

import contextlib
import logging
import random
import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from triton_trace_collector.base import otlp_limits, units
from triton_trace_collector.errors import UnavailableError
from triton_trace_collector.ingest.collector import Collector, Observer
from triton_trace_collector.server.forward import backend, pacing
from triton_trace_collector.server.forward.fitting import REQUEST_BYTES, Fitter
from triton_trace_collector.store.records import Batch, Change
from triton_trace_proto import launch_record
from triton_trace_proto.otlp.failures import Failure, SendError
from triton_trace_proto.outbox import Message, NewerOutboxError, Outbox, OutboxError

OUTBOX_BYTES = 4 << 30
OUTCOMES = ("sent", "refused", "trace_too_large")
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 30.0
_TRIES_AFTER_SERVER_ERROR = 10

_log = logging.getLogger(__name__)


class _StoppedError(Exception):
    pass


class Forwarder(Observer):
    def __init__(
        self,
        url: str,
        folder: str | Path,
        collector: Collector,
        live_traces: int = pacing.LIVE_TRACES,
        outbox_bytes: int = OUTBOX_BYTES,
    ) -> None:
        self._backend = backend.connect(url, own_urls=[collector.bound_url, collector.base_url()])
        self._live = pacing.LiveTraces(live_traces)
        self._collector = collector
        self._outbox = Outbox(Path(folder, "forward"))
        self._fitter = Fitter()
        self._lock = threading.Lock()
        self._wake, self._stop = threading.Event(), threading.Event()
        self._waiting = {message.path: _file_size(message) for message in self._outbox.messages()}
        self.waiting_bytes = sum(self._waiting.values())
        self.limit_bytes = outbox_bytes
        self.spans = Counter(dict.fromkeys(OUTCOMES, 0))
        self.problem: str | None = None  # why the latest request did not get through
        self._thread = threading.Thread(target=self._run, name="forward", daemon=True)
        self._thread.start()

    def spans_stored(self, request: ExportTraceServiceRequest, batch: Batch, changes: list[Change]) -> None:
        if self.waiting_bytes >= self.limit_bytes:
            raise UnavailableError(f"{units.size(self.waiting_bytes)} of spans already wait for --forward's backend")
        fitted, left_out = self._fitter.fit(launch_record.unpacked(request), self._collector.base_url())
        self._count("trace_too_large", left_out)
        for part in otlp_limits.split(fitted.resource_spans, REQUEST_BYTES):
            try:
                message = self._outbox.put_spans(ExportTraceServiceRequest(resource_spans=part))
            except OSError as error:
                raise UnavailableError(f"cannot keep spans for --forward in {self._outbox.path}: {error}") from None
            with self._lock:
                self._waiting[message.path] = size = _file_size(message)
                self.waiting_bytes += size
            self._wake.set()

    def close(self) -> None:
        """Stop forwarding. What has not been sent stays in the outbox for the next start."""
        self._stop.set()
        self._wake.set()
        self._thread.join(timeout=2)
        self._backend.close()

    def _run(self) -> None:
        with contextlib.suppress(_StoppedError):
            while not self._stop.is_set():
                self._wake.clear()
                try:
                    for messages, request in self._requests(self._outbox.messages()):
                        self._deliver(request)
                        self._remove(messages)
                except (OSError, NewerOutboxError) as error:
                    self._set_problem(str(error))
                    self._pause(_LONGEST_PAUSE)
                else:
                    self._wake.wait()

    def _requests(self, messages: list[Message]) -> Iterator[tuple[list[Message], ExportTraceServiceRequest]]:
        """Join small outbox messages into requests, since only one is sent at a time. Yield each with its messages."""
        group: list[Message] = []
        joined, size = ExportTraceServiceRequest(), 0
        for message in messages:
            try:
                request = message.spans()
            except (OutboxError, FileNotFoundError) as error:
                _log.warning("not forwarded: %s", error)
                self._remove([message])
                continue
            if group and size + request.ByteSize() > REQUEST_BYTES:
                yield group, joined
                group, joined, size = [], ExportTraceServiceRequest(), 0
            group.append(message)
            joined.MergeFrom(request)
            size += request.ByteSize()
        if group:
            yield group, joined

    def _deliver(self, request: ExportTraceServiceRequest) -> None:
        trace_ids = [span.trace_id for span in otlp_limits.spans_of(request.resource_spans)]
        traces, spans = set(trace_ids), len(trace_ids)
        if len(traces) > self._live.limit:
            self._deliver_in_parts(request)
            return
        try:
            partial = self._send(request, traces).partial_success
            refused, reason = min(max(partial.rejected_spans, 0), spans), partial.error_message
        except SendError as error:
            if error.failure is Failure.TOO_LARGE and spans > 1:
                self._deliver_in_parts(request)
                return
            refused, reason = spans, str(error)
        self._set_problem(None)
        if refused:
            _log.warning("--forward's backend refused %s: %s", units.counted(refused, "span"), reason)
        self._count("refused", refused)
        self._count("sent", spans - refused)

    def _deliver_in_parts(self, request: ExportTraceServiceRequest) -> None:
        for part in otlp_limits.split(request.resource_spans, request.ByteSize() // 2):
            self._deliver(ExportTraceServiceRequest(resource_spans=part))

    def _send(self, request: ExportTraceServiceRequest, traces: set[bytes]) -> ExportTraceServiceResponse:
        """Send a request, retrying until the backend accepts it or refuses its content.

        OTLP calls 401, 403 and 404 final, but here they mean a wrong setting, which someone will correct.
        """
        pause, server_errors = _FIRST_PAUSE, 0
        while True:
            self._pause(self._live.seconds_until_room(traces))
            try:
                return self._backend.send_spans(request)
            except SendError as error:
                server_errors += error.failure is Failure.SERVER_ERROR
                if error.failure in (Failure.REFUSED, Failure.TOO_LARGE) or server_errors >= _TRIES_AFTER_SERVER_ERROR:
                    raise
                self._set_problem(str(error))
                retry_after = error.retry_after
            finally:
                self._live.note_sent(traces)  # a request that failed may have arrived too
            self._pause(max(retry_after, pause * random.uniform(0.8, 1.2)))
            pause = min(pause * 2, _LONGEST_PAUSE)

    def _remove(self, messages: Iterable[Message]) -> None:
        for message in messages:
            with self._lock:
                message.remove()
                self.waiting_bytes -= self._waiting.pop(message.path, 0)

    def _set_problem(self, cause: str | None) -> None:
        if cause and not self.problem:
            _log.warning("cannot forward to the backend: %s; spans wait in %s", cause, self._outbox.path)
        self.problem = cause

    def _pause(self, seconds: float) -> None:
        if self._stop.wait(seconds):
            raise _StoppedError

    def _count(self, outcome: str, spans: int) -> None:
        with self._lock:
            self.spans[outcome] += spans


def _file_size(message: Message) -> int:
    try:
        return message.path.stat().st_size
    except FileNotFoundError:
        return 0
