"""The tracer of this process: what hooks record through."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from triton_trace.base import guard
from triton_trace.base.settings import Settings
from triton_trace.recording.patches import Patches
from triton_trace_proto import endpoints, folder

if TYPE_CHECKING:
    from triton_trace.journal import Attributes, Span, records
    from triton_trace.recording.output import Output
    from triton_trace.spool.destination import Destination

T = TypeVar("T")


class Tracer:
    """One period of tracing: its settings, journal and patches. With `recording` false it only serves on_compile."""

    _ended: bool

    def __init__(self, settings: Settings, *, recording: bool, generated_job: str) -> None:
        self.settings = settings
        self.recording = recording
        self.closed = False
        self.patches = Patches()
        self.destination = _destination_of(settings)
        self.spool = folder.Spool.of_this_host(settings.dir, self.destination.key if self.destination else folder.LOCAL)
        self.generated_job = generated_job
        self._shared: dict[object, Any] = {}
        self._extra_resource: Attributes = {}
        self._flush_callbacks: list[Callable[[], object]] = []
        self._exit_callbacks: list[Callable[[], object]] = []
        self._fork_callbacks: list[Callable[[], object]] = []
        self._reset_process_state()

    def shared(self, kind: Callable[[Tracer], T]) -> T:
        """Returns this tracer's only instance of a class that several hooks use, and creates it at the first call."""
        if kind not in self._shared:
            with self._creating:  # a constructor may patch functions, which must not happen twice
                if kind not in self._shared:
                    self._shared.setdefault(kind, kind(self))  # a signal handler may have made one meanwhile
        instance: T = self._shared[kind]
        return instance

    def has_shared(self, kind: Callable[[Tracer], object]) -> bool:
        return kind in self._shared

    @property
    def output(self) -> Output:
        """This process's journal and sidecar. They are loaded at the first use, which many processes never reach."""
        return self.shared(Tracer._open_output)

    @property
    def has_journaled(self) -> bool:
        return self._has_output and self.output.has_journaled

    def on_flush(self, callback: Callable[[], object]) -> None:
        self._flush_callbacks.append(callback)

    def on_exit(self, callback: Callable[[], object]) -> None:
        """Registers a callback for a clean exit or disable(). It is called once, while records can still be written."""
        self._exit_callbacks.append(callback)

    def on_fork(self, callback: Callable[[], object]) -> None:
        """Registers a callback that runs in a forked child, which has a new `process_id` and journal."""
        self._fork_callbacks.append(callback)

    def record_spans(self, spans: Sequence[Span], *, draft: bool = False, attachments: Sequence[bytes] = ()) -> None:
        """Writes spans to the journal. A draft is sent only if the process dies before it writes the span again."""
        if spans and self.recording:
            self.output.write_spans(spans, attachments, draft=draft)

    def record(self, record: records.Record, blobs: Sequence[bytes] = ()) -> None:
        if self.recording or getattr(record, "id", None) in self.open_compiles:  # those are recorded whole
            self.output.write(record, blobs)

    def describe_process(self, extra: Attributes | None = None) -> None:
        """Updates the resource (job, rank, versions) for the records that follow, and adds `extra` to it."""
        if self.recording and not (extra and extra.items() <= self._extra_resource.items()):
            self._extra_resource |= extra or {}
            self.output.describe_process()

    def flush(self, timeout: float | None) -> bool:
        """Waits until all records are replayed and delivered. False on a timeout, or if any were dropped."""
        _call_all(self._flush_callbacks if self.recording else ())
        return self.output.flush(timeout) if self._has_output or os.path.isdir(self.spool.path) else True

    def deliver(self, timeout: float) -> bool:
        """Writes what is held back, and waits until an endpoint has all records. It does not wait for replay."""
        _call_all(self._flush_callbacks)
        return self.output.deliver(timeout)

    def end(self) -> None:
        """Writes the last records of this process. Only the first call does anything."""
        if not self._ended:
            self._ended = True
            _call_all(self._exit_callbacks)

    def close(self) -> None:
        try:
            self.end()
        finally:
            self.patches.undo()
            self.recording, self.closed = False, True
            self.close_journal_if_done()

    def close_journal_if_done(self) -> None:
        """Closes the journal after close(), once no compile is open: a journal that ends inside one means a crash."""
        if self.closed and not self.open_compiles and self._has_output:
            self.output.journal.close()

    def after_fork(self) -> None:
        self._reset_process_state()
        _call_all(self._fork_callbacks)

    def _reset_process_state(self) -> None:
        self.process_id = os.urandom(8).hex()
        self._creating = threading.RLock()
        self._shared.pop(Tracer._open_output, None)
        self.open_compiles: set[str] = set()  # the ids of those that have begun and not ended
        self._ended = False

    @property
    def _has_output(self) -> bool:
        return self.has_shared(Tracer._open_output)

    def _open_output(self) -> Output:
        from triton_trace.recording.output import Output

        return Output(
            self.settings,
            self.destination,
            self.spool,
            process_id=self.process_id,
            generated_job=self.generated_job,
            extra_resource=self._extra_resource,
            on_exit=self.end,
        )


def _destination_of(settings: Settings) -> Destination | None:
    """Returns where spans are sent, or None if they stay in the folder."""
    if not (settings.endpoint or endpoints.otel_variable("ENDPOINT")):
        return None
    from triton_trace.spool.destination import Destination

    destination = Destination.of(settings)
    return destination if destination.url else None


def _call_all(callbacks: Sequence[Callable[[], object]]) -> None:
    for callback in callbacks:
        guard.call(callback)
