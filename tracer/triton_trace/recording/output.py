"""Writes this process's records to its journal, and has a sidecar deliver them."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence

from triton_trace.base import clock, interpreter
from triton_trace.base.settings import Settings
from triton_trace.journal import Attributes, Span, records
from triton_trace.journal.writer import JournalWriter
from triton_trace.recording import process
from triton_trace.spool import waiting
from triton_trace.spool.destination import Destination
from triton_trace.spool.starter import SidecarStarter
from triton_trace_proto import folder, ids
from triton_trace_proto.names import common


class Output:
    """A tracer's journal and sidecar in one process. `extra_resource` is the tracer's, which adds to it."""

    def __init__(
        self,
        settings: Settings,
        destination: Destination | None,
        spool: folder.Spool,
        *,
        process_id: str,
        generated_job: str,
        extra_resource: Attributes,
        on_exit: Callable[[], object],
    ) -> None:
        self._settings, self._destination, self._spool = settings, destination, spool
        self._process_id, self._generated_job = process_id, generated_job
        self._extra_resource, self._on_exit = extra_resource, on_exit
        self._resource: Attributes | None = None  # the part that can change; None until the first record
        self._starter = SidecarStarter(spool, destination or Destination(), settings)
        self.journal = JournalWriter(spool, settings.max_disk)
        self.has_journaled = False

    def write(self, record: records.Record, blobs: Sequence[bytes]) -> None:
        if self._resource is None:
            self.describe_process()
        self.journal.append(records.to_fields(record), blobs)
        if self.journal.is_open:
            self.has_journaled = True
            self._starter.keep_running()

    def write_spans(self, spans: Sequence[Span], attachments: Sequence[bytes] = (), *, draft: bool = False) -> None:
        self.describe_process()
        self.write(records.Spans(spans=spans, draft=draft), attachments)

    def write_mark(self, name: str) -> None:
        trace, now = ids.new_trace_id(), clock.now_ns()
        attributes = {common.KIND: common.KIND_MARK, common.MARK_NAME: name}
        self.write_spans([Span(f"mark {name}", trace, ids.span_id(trace), None, now, now, attributes)])

    def describe_process(self) -> None:
        """Updates the resource (job, rank, versions) for the records that follow."""
        if self._resource is not None and sys.is_finalizing():  # the modules that it is read from are going
            return
        settings = self._settings
        resource = {**process.changing_resource(settings, self._generated_job), **self._extra_resource}
        if resource == self._resource:
            return
        if self._resource is None:
            _call_at_multiprocessing_exit(self._on_exit)
        triton_file = getattr(sys.modules.get("triton"), "__file__", None) or ""
        description = records.Process(
            resource={**process.fixed_resource(settings, self._process_id), **resource},
            settings=records.Limits(inline_ir=settings.inline_ir, max_disk=settings.max_disk),
            origin=records.PythonOrigin(
                python=interpreter.executable(),
                triton_path=os.path.dirname(os.path.dirname(triton_file)),
                variables=interpreter.startup_variables(),
                owner=self._generated_job,
            ),
        )
        self.journal.describe(vars(description))
        self._resource = resource  # last, or another thread could write a record before the journal has its process

    def flush(self, timeout: float | None) -> bool:
        """Waits until all records are replayed and delivered. False on a timeout, or if any were dropped."""
        dropped, self.journal.dropped = self.journal.dropped, 0
        if not os.path.isdir(self._spool.path):
            return self._resource is None  # nothing was recorded, or nothing could be
        progress = waiting.wait(self._starter, "replay", owner=self._generated_job, timeout=timeout)
        return progress.done and not (progress.dropped or dropped or self.journal.is_behind)

    def deliver(self, timeout: float) -> bool:
        """Waits until an endpoint has all records. It does not wait for replay."""
        if self._destination is None or not os.path.isdir(self._spool.path):
            return True
        return waiting.wait(self._starter, "deliver", timeout=timeout, until_stuck=True).done

    def wait_at_exit(self) -> None:
        """Makes sure that a sidecar runs, and waits up to EXIT_WAIT if it sends to an endpoint."""
        if self._destination is None:
            self._starter.start()
        else:
            waiting.wait_at_exit(self._starter, self._settings.exit_wait)


def _call_at_multiprocessing_exit(callback: Callable[[], object]) -> None:
    """Registers a finalizer in a child of multiprocessing, which leaves by os._exit and so skips atexit."""
    multiprocessing, util = sys.modules.get("multiprocessing"), sys.modules.get("multiprocessing.util")
    if multiprocessing and util and multiprocessing.parent_process() is not None:
        util.Finalize(None, callback, exitpriority=-100)
