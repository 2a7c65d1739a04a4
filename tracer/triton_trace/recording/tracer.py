"""The tracer of this process: what hooks record through."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence

from triton_trace.base import guard, interpreter
from triton_trace.base.settings import Settings
from triton_trace.hooks.compiles import CompileRef, Compiles
from triton_trace.journal import Attributes, Span, records
from triton_trace.journal.writer import JournalWriter
from triton_trace.recording import identity, process
from triton_trace.recording.patches import Patches
from triton_trace.spool.destination import Destination
from triton_trace.spool.starter import SidecarStarter


class Tracer:
    """With `recording` false it writes nothing, and serves on_compile alone."""

    _resource: Attributes | None  # the part that can change; None until the first record
    _ended: bool
    _has_journaled: bool

    def __init__(self, settings: Settings, *, recording: bool = True) -> None:
        self.settings = settings
        self.recording = recording
        self.closed = False
        self.patches = Patches()
        self.compiles = Compiles(self)
        self.destination = Destination.of(settings)
        self.spool = self.destination.spool(settings.dir)
        self.made_job = identity.share_job(os.environ) if recording else ""
        self._learned: Attributes = {}
        self._flush_callbacks: list[Callable[[], object]] = []
        self._exit_callbacks: list[Callable[[], object]] = []
        self._fork_callbacks: list[Callable[[], object]] = []
        self._begin_process()

    def on_flush(self, callback: Callable[[], object]) -> None:
        self._flush_callbacks.append(callback)

    def on_exit(self, callback: Callable[[], object]) -> None:
        """For a clean exit, and for disable(). It is called once, while records can still be written."""
        self._exit_callbacks.append(callback)

    def on_fork(self, callback: Callable[[], object]) -> None:
        """Called in a forked child, which has a new `process_id` and journal."""
        self._fork_callbacks.append(callback)

    def record_spans(self, spans: Sequence[Span], *, draft: bool = False, attachments: Sequence[bytes] = ()) -> None:
        """A draft is sent only if the process dies before a span with its id supersedes it."""
        if spans:
            self.describe_process()
            self.record(records.Spans(spans=spans, draft=draft), attachments)

    def record_use(self, ref: CompileRef) -> None:
        self.record(records.KernelUsed(id=ref.id))

    def record(self, record: records.Record, blobs: Sequence[bytes] = ()) -> None:
        if not self.recording and getattr(record, "id", None) not in self.compiles.open:  # those are recorded whole
            return
        if self._resource is None:
            self.describe_process()
        self._journal.append(records.to_fields(record), blobs)
        if self._journal.is_open:
            self._has_journaled = True
            self._starter.keep_running()

    def describe_process(self, learned: Attributes | None = None) -> None:
        """Brings the resource up to date. With `learned`, only if a hook has found something new."""
        if not self.recording or (learned and learned.items() <= self._learned.items()):
            return
        if self._resource is not None and sys.is_finalizing():  # the modules that it is read from are going
            return
        self._learned |= learned or {}
        resource = {**process.changing_resource(self.settings, self.made_job), **self._learned}
        if resource == self._resource:
            return
        if self._resource is None:
            self._watch_multiprocessing_exit()
        self._resource = resource
        triton_file = getattr(sys.modules.get("triton"), "__file__", None) or ""
        description = records.Process(
            resource={**process.fixed_resource(self.settings, self.process_id), **resource},
            settings=records.Limits(inline_ir=self.settings.inline_ir, max_disk=self.settings.max_disk),
            origin=records.PythonOrigin(
                python=interpreter.executable(),
                triton_path=os.path.dirname(os.path.dirname(triton_file)),
                variables=interpreter.startup_variables(),
                owner=self.made_job,
            ),
        )
        self._journal.describe(vars(description))

    def flush(self, timeout: float | None) -> bool:
        _call_all(self._flush_callbacks if self.recording else ())
        dropped, self._journal.dropped = self._journal.dropped, 0
        if not os.path.isdir(self.spool.path):
            return self._resource is None  # nothing was recorded, or nothing could be
        from triton_trace.spool import waiting

        progress = waiting.wait(self._starter, "replay", owner=self.made_job, timeout=timeout)
        return progress.done and not (progress.dropped or dropped or self._journal.is_behind)

    def end(self) -> None:
        """Writes the last records of this process. Only the first call does anything."""
        if not self._ended:
            self._ended = True
            _call_all(self._exit_callbacks)

    def wait_for_delivery(self) -> None:
        if not self._has_journaled:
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
            self.release_journal()

    def release_journal(self) -> None:
        """Not while another thread is compiling: a journal that ends inside a compile means a crash."""
        if self.closed and not self.compiles.open:
            self._journal.close()

    def continue_from(self, earlier: Tracer) -> None:
        """Kernels keep their compiles, unless a setting changed that the record of a compile states."""
        if all(getattr(self.settings, name) == getattr(earlier.settings, name) for name in ("job", "passes", "timing")):
            self.compiles.continue_from(earlier.compiles)
        self._has_journaled = earlier._has_journaled

    def after_fork(self) -> None:
        self._begin_process()
        self.compiles.begin_process()
        _call_all(self._fork_callbacks)

    def _begin_process(self) -> None:
        self.process_id = os.urandom(8).hex()
        self._journal = JournalWriter(self.spool, self.settings.max_disk)
        self.writing = self._journal.lock  # held during each record
        self._starter = SidecarStarter(self.spool, self.destination, self.settings)
        self._resource = None
        self._ended = self._has_journaled = False

    def _watch_multiprocessing_exit(self) -> None:
        """Its children end with os._exit, which skips atexit but comes after their finalizers."""
        multiprocessing, util = sys.modules.get("multiprocessing"), sys.modules.get("multiprocessing.util")
        if multiprocessing and util and multiprocessing.parent_process() is not None:
            util.Finalize(None, self.end, exitpriority=-100)


def _call_all(callbacks: Sequence[Callable[[], object]]) -> None:
    for callback in callbacks:
        guard.call(callback)
