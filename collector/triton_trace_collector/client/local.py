"""Queries on a folder, in this process."""

import contextlib
import logging
import tempfile
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.client.journals import Journals
from triton_trace_collector.errors import DiskFullError
from triton_trace_collector.ingest import outboxes
from triton_trace_collector.ingest.automatic_retention import AutomaticRetention
from triton_trace_collector.ingest.collector import Collector
from triton_trace_collector.ingest.trace_folder import TraceFolder
from triton_trace_collector.model.reader import Reader
from triton_trace_collector.queries.query import Query, refusals
from triton_trace_proto.outbox import Message
from triton_trace_proto.v1.attachments_pb2 import PutRequest

_log = logging.getLogger("triton_trace_collector")


class LocalTransport:
    """Runs queries on a folder's store, after taking in what jobs have recorded since the last query."""

    def __init__(self, path: str) -> None:
        self.journals = Journals(path)
        self.folder = TraceFolder(path, self.journals.outbox)
        self._collector: Collector | None = None
        self._copy: _StoreCopy | None = None
        with contextlib.suppress(DiskFullError):  # there is no room to create the store
            self._collector = Collector(self.folder.open_store())

    @property
    def collector(self) -> Collector:
        self._collector = self._collector or Collector(self.folder.open_store())
        return self._collector

    def call(self, query: Query, arguments: dict[str, Any]) -> Any:
        return query.run(self.current_reader(), arguments)

    def current_reader(self) -> Reader:
        """Takes in what is new, and returns the store's reader."""
        self.journals.convert()
        try:
            collector = self.collector
            # Only a folder that is in use is pruned: merely opening one deletes nothing.
            if self.folder.take_in(collector):
                AutomaticRetention(self.folder, collector.store).run()
        except DiskFullError as error:
            collector = self._collector_for_full_disk(error)
        return collector.reader

    def send(self, message: ExportTraceServiceRequest | PutRequest) -> list[str]:
        self.folder.will_hold_own_data()
        if isinstance(message, PutRequest):
            return refusals(self.collector.put(message.attachments))
        return refusals(self.collector.export(message))

    def lease(self, subject: str, holder: str, seconds: int) -> bool:
        return bool(self.collector.claim([subject], holder, seconds).granted)

    def close(self) -> None:
        for part in (self._collector, self._copy, self.journals):
            if part:
                part.close()

    def _collector_for_full_disk(self, error: DiskFullError) -> Collector:
        """Returns a collector on a copy of the store on another disk, which has the messages that did not fit here."""
        waiting = self.folder.waiting()
        if self._collector and not waiting:
            return self._collector
        if self._copy is None or self._copy.messages != waiting:
            if self._copy:
                self._copy.close()
            self._copy = _StoreCopy(self.folder, waiting)
            if self._copy.collector is None:
                _log.warning("The newest compiles are not shown: %s, as with `triton-trace prune`.", error)
        return self._copy.collector or self.collector


class _StoreCopy:
    """A temporary copy of a folder's store, with these messages added. `collector` is None if no disk has room."""

    def __init__(self, folder: TraceFolder, messages: list[Message]) -> None:
        self.messages = messages
        self._scratch = folder.copy_elsewhere()
        self.collector: Collector | None = None
        if self._scratch:
            self.collector = Collector(TraceFolder(self._scratch.name).open_store())
            for message in messages:
                outboxes.take_in(self.collector, [message])

    def close(self) -> None:
        if self._scratch and self.collector:
            self.collector.close()
            self._scratch.cleanup()


class ScratchTransport(LocalTransport):
    """Runs queries on an empty temporary store, which `close()` deletes."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="triton-trace-")
        super().__init__(self._scratch.name)

    def close(self) -> None:
        super().close()
        self._scratch.cleanup()
