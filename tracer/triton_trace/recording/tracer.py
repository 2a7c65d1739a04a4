"""The tracer of this process: what hooks record through."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from triton_trace.base import guard, interpreter
from triton_trace.base.settings import Settings
from triton_trace.journal import Attributes, Span, records
from triton_trace.journal.writer import JournalWriter
from triton_trace.recording import process
from triton_trace.recording.patches import Patches
from triton_trace.spool.destination import Destination
from triton_trace.spool.starter import SidecarStarter

T = TypeVar("T")


class Tracer:
    """One period of tracing: its settings, journal and patches. With `recording` false it only serves on_compile."""

    _resource: Attributes | None  # the part that can change; None until the first record
    _ended: bool
    has_journaled: bool

    def __init__(self, settings: Settings, *, recording: bool, generated_job: str) -> None:
        self.settings = settings
        self.recording = recording
        self.closed = False
        self.patches = Patches()
        self.destination = Destination.of(settings)
        self.spool = self.destination.spool(settings.dir)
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
        if spans:
            self.describe_process()
            self.record(records.Spans(spans=spans, draft=draft), attachments)

    def record(self, record: records.Record, blobs: Sequence[bytes] = ()) -> None:
        if not self.recording and getattr(record, "id", None) not in self.open_compiles:  # those are recorded whole
            return
        if self._resource is None:
            self.describe_process()
        self._journal.append(records.to_fields(record), blobs)
        if self._journal.is_open:
            self.has_journaled = True
            self._starter.keep_running()

    def describe_process(self, extra: Attributes | None = None) -> None:
        """Updates the resource (job, rank, versions) for the records that follow, and adds `extra` to it."""
        if not self.recording or (extra and extra.items() <= self._extra_resource.items()):
            return
        if self._resource is not None and sys.is_finalizing():  # the modules that it is read from are going
            return
        self._extra_resource |= extra or {}
        resource = {**process.changing_resource(self.settings, self.generated_job), **self._extra_resource}
        if resource == self._resource:
            return
        if self._resource is None:
            self._end_at_multiprocessing_exit()
        triton_file = getattr(sys.modules.get("triton"), "__file__", None) or ""
        description = records.Process(
            resource={**process.fixed_resource(self.settings, self.process_id), **resource},
            settings=records.Limits(inline_ir=self.settings.inline_ir, max_disk=self.settings.max_disk),
            origin=records.PythonOrigin(
                python=interpreter.executable(),
                triton_path=os.path.dirname(os.path.dirname(triton_file)),
                variables=interpreter.startup_variables(),
                owner=self.generated_job,
            ),
        )
        self._journal.describe(vars(description))
        self._resource = resource  # last, or another thread could write a record before the journal has its process

    def flush(self, timeout: float | None) -> bool:
        """Waits until all records are replayed and delivered. False on a timeout, or if any were dropped."""
        _call_all(self._flush_callbacks if self.recording else ())
        dropped, self._journal.dropped = self._journal.dropped, 0
        if not os.path.isdir(self.spool.path):
            return self._resource is None  # nothing was recorded, or nothing could be
        from triton_trace.spool import waiting

        progress = waiting.wait(self._starter, "replay", owner=self.generated_job, timeout=timeout)
        return progress.done and not (progress.dropped or dropped or self._journal.is_behind)

    def deliver(self, timeout: float) -> bool:
        """Writes what is held back, and waits until an endpoint has all records. It does not wait for replay."""
        _call_all(self._flush_callbacks)
        if self.destination.url is None or not os.path.isdir(self.spool.path):
            return True
        from triton_trace.spool import waiting

        return waiting.wait(self._starter, "deliver", timeout=timeout, until_stuck=True).done

    def end(self) -> None:
        """Writes the last records of this process. Only the first call does anything."""
        if not self._ended:
            self._ended = True
            _call_all(self._exit_callbacks)

    def wait_for_delivery(self) -> None:
        """At exit, makes sure that a sidecar runs, and waits up to EXIT_WAIT if it sends to an endpoint."""
        if not self.has_journaled:
            return
        if self.destination.url is None:
            self._starter.start()
        else:
            from triton_trace.spool import waiting

            waiting.wait_at_exit(self._starter, self.settings.exit_wait)

    def close(self) -> None:
        try:
            self.end()
        finally:
            self.patches.undo()
            self.recording, self.closed = False, True
            self.close_journal_if_done()

    def close_journal_if_done(self) -> None:
        """Closes the journal after close(), once no compile is open: a journal that ends inside one means a crash."""
        if self.closed and not self.open_compiles:
            self._journal.close()

    def after_fork(self) -> None:
        self._reset_process_state()
        _call_all(self._fork_callbacks)

    def _reset_process_state(self) -> None:
        self.process_id = os.urandom(8).hex()
        self._creating = threading.RLock()
        self._journal = JournalWriter(self.spool, self.settings.max_disk)
        self.writing = self._journal.lock  # held during each record
        self._starter = SidecarStarter(self.spool, self.destination, self.settings)
        self.open_compiles: set[str] = set()  # the ids of those that have begun and not ended
        self._resource = None
        self._ended = self.has_journaled = False

    def _end_at_multiprocessing_exit(self) -> None:
        """Calls end() from a finalizer, since multiprocessing's children leave by os._exit, which skips atexit."""
        multiprocessing, util = sys.modules.get("multiprocessing"), sys.modules.get("multiprocessing.util")
        if multiprocessing and util and multiprocessing.parent_process() is not None:
            util.Finalize(None, self.end, exitpriority=-100)


def _call_all(callbacks: Sequence[Callable[[], object]]) -> None:
    for callback in callbacks:
        guard.call(callback)
