"""`Traces`: every query, on a folder, a bundle or a collector."""

import os
from collections.abc import Iterable
from types import TracebackType

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.ingest.journals import Journals
from triton_trace_collector.queries.base import QUERIES, Query, Transport
from triton_trace_collector.queries.browsing import Browsing
from triton_trace_collector.queries.interpreting import Interpreting
from triton_trace_collector.queries.lines import Lines
from triton_trace_collector.queries.questions import Questions
from triton_trace_collector.queries.sharing import Sharing
from triton_trace_collector.queries.texts import Texts
from triton_trace_collector.queries.viewing import Viewing
from triton_trace_collector.trace_folder import TraceFolder
from triton_trace_collector.transports.local import LocalTransport, ScratchTransport
from triton_trace_proto import folder as layout
from triton_trace_proto.v1.attachments_pb2 import PutRequest


class Traces(Browsing, Texts, Questions, Lines, Interpreting, Sharing, Viewing):
    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def take_in(
        self, *, spans: Iterable[ExportTraceServiceRequest] = (), attachments: Iterable[PutRequest] = ()
    ) -> None:
        """Stores attachments, then spans. It stops at the first request of which any part is refused."""
        for messages in (attachments, spans):
            for message in messages:
                for refusal in self.transport.send(message):
                    raise TraceError(refusal)

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> "Traces":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()


def open_traces(
    dir_or_url: str | os.PathLike[str] | None = None,
    *,
    token: str | None = None,
    extra_outbox: str | None = None,
    create: bool = False,
    caught_up: bool = False,
) -> Traces:
    """A folder that is named must exist, unless `create` is set. `caught_up`: the caller converts its journals."""
    chosen = None if dir_or_url is None else os.fspath(dir_or_url)
    endpoint = None if chosen else os.environ.get("TRITON_TRACE_ENDPOINT", "").strip()
    where = chosen or endpoint or os.environ.get("TRITON_TRACE_DIR", "").strip() or layout.default_folder()
    if endpoint or where.lower().startswith(("http://", "https://")):
        from triton_trace_collector.transports.remote import RemoteTransport  # urllib3 is slow to import

        return Traces(RemoteTransport(where, token or os.environ.get("TRITON_TRACE_TOKEN")))
    path = os.path.abspath(os.path.expanduser(where))
    if os.path.isfile(path):
        return _open_bundle(path)
    if chosen and not create and not os.path.exists(path):
        raise NotFoundError(f"there is no folder or bundle {chosen!r}; a collector's address starts with http://")
    if caught_up or extra_outbox:
        return Traces(LocalTransport(TraceFolder(path, extra_outbox)))
    journals = Journals(path)
    return Traces(LocalTransport(TraceFolder(path, journals.outbox), journals))


def _open_bundle(path: str) -> Traces:
    from triton_trace_collector.bundle.archive import read_bundle

    contents, traces = read_bundle(path), Traces(ScratchTransport())
    try:
        traces.take_in(spans=contents.spans, attachments=contents.attachments)
    except BaseException:
        traces.close()
        raise
    return traces


def all_queries() -> list[Query]:
    """Those that `Traces` has, and so the HTTP API."""
    return list(QUERIES.values())
