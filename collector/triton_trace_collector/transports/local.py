"""Queries on a folder, in this process."""

import tempfile
from typing import Any

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.collector import Collector
from triton_trace_collector.ingest.journals import Journals
from triton_trace_collector.queries.base import Query, refusals
from triton_trace_collector.trace_folder import TraceFolder
from triton_trace_proto.v1.attachments_pb2 import PutRequest


class LocalTransport:
    def __init__(self, folder: TraceFolder, journals: Journals | None = None) -> None:
        self._journals = journals
        self.folder = folder
        self.collector = Collector(folder.open_store())

    def call(self, query: Query, arguments: dict[str, Any]) -> Any:
        if self._journals:
            self._journals.convert()
        # Only a folder that is in use is pruned: merely opening one that was put aside must not empty it.
        if self.folder.take_in(self.collector):
            self.folder.prune_if_due(self.collector.store)
        return query.run(self.collector.reader, arguments)

    def send(self, message: ExportTraceServiceRequest | PutRequest) -> list[str]:
        if isinstance(message, PutRequest):
            return refusals(self.collector.put(message.attachments))
        return refusals(self.collector.export(message))

    def close(self) -> None:
        self.collector.close()
        if self._journals:
            self._journals.close()


class ScratchTransport(LocalTransport):
    """A store that lasts until it is closed."""

    def __init__(self) -> None:
        self._scratch = tempfile.TemporaryDirectory(prefix="triton-trace-")
        super().__init__(TraceFolder(self._scratch.name))

    def close(self) -> None:
        super().close()
        self._scratch.cleanup()
