"""`Traces`: every query, on a folder, a bundle or a collector."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from triton_trace_collector.client import baseline_file, comparing
from triton_trace_collector.client.local import LocalTransport, ScratchTransport
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.bundle import ImportResult
from triton_trace_collector.model.compare import Comparison
from triton_trace_collector.model.dump_import import DumpImport
from triton_trace_collector.queries.query import Transport
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto import endpoints
from triton_trace_proto import folder as layout
from triton_trace_proto.cuda.core_dump import CoreDump
from triton_trace_proto.v1.attachments_pb2 import PutRequest

if TYPE_CHECKING:
    from triton_trace_collector.bundle.archive import Contents


class Traces(Queries):
    """What `open()` returns: every query, and the calls that store records."""

    def __init__(self, transport: Transport) -> None:
        self.transport = transport

    def compare(
        self,
        before: comparing.Operand,
        after: comparing.Operand,
        fail_on: str | None = None,
        *,
        limit: int | None = None,
        offset: int = 0,
    ) -> Comparison:
        """How each kernel changed between two jobs, trace folders or baseline files.

        `fail_on` holds rules, such as `code-quality,spills,compile-time=20%`.
        """
        return comparing.compare(self, before, after, fail_on, limit, offset)

    def baseline(self, job: comparing.Operand | None = None) -> bytes:
        """The content of a baseline file for a job or a trace folder. The default is the newest job."""
        return baseline_file.encode(comparing.summary(self, job))

    def take_in(
        self, *, spans: Iterable[ExportTraceServiceRequest] = (), attachments: Iterable[PutRequest] = ()
    ) -> None:
        """Stores attachments, then spans. It stops at the first request of which any part is refused."""
        for messages in (attachments, spans):
            for message in messages:
                for refusal in self.transport.send(message):
                    raise TraceError(refusal)

    def import_bundle(self, bundle: "str | os.PathLike[str] | Contents") -> ImportResult:
        """Stores a bundle's compile, marked as imported and in a job of its own. No other record changes."""
        from triton_trace_collector.bundle import archive, importing

        contents = bundle if isinstance(bundle, archive.Contents) else archive.read_bundle(bundle)
        compile_id = contents.manifest.compile_id
        try:
            known = self.show(compile_id)
        except NotFoundError:
            known = None
        # A later bundle of an imported compile may bring its end, or its passes.
        needs_all = known is None or (known.imported and known.status in ("running", "lost"))
        if needs_all or (known and known.imported and known.passes_state == "pending"):
            contents = importing.isolate(contents, only_replay=not needs_all)
            self.take_in(spans=contents.spans, attachments=contents.attachments)
        return ImportResult(
            compile=self.show(compile_id), already_here=known is not None, left_out=contents.manifest.left_out
        )

    def import_dump(self, dump: "str | os.PathLike[str] | CoreDump", job: str | None = None) -> DumpImport:
        """Reads a CUDA core dump, and adds its finding to the job that has its compile. No other record changes."""
        from triton_trace_collector.client import dumps

        return dumps.import_dump(self, dump if isinstance(dump, CoreDump) else dumps.read_dump(dump), job)

    def close(self) -> None:
        self.transport.close()

    def __enter__(self) -> "Traces":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_traces(
    dir_or_url: str | os.PathLike[str] | None = None,
    *,
    token: str | None = None,
    create: bool = False,
    timeout: float = 120,
) -> Traces:
    """Opens a folder, a bundle or a collector, which may be silent for `timeout` seconds.

    A folder that is named must exist, unless `create` is set.
    """
    chosen = None if dir_or_url is None else os.fspath(dir_or_url)
    endpoint = None if chosen else os.environ.get("TRITON_TRACE_ENDPOINT", "").strip()
    where = chosen or endpoint or os.environ.get("TRITON_TRACE_DIR", "").strip() or layout.default_folder()
    if endpoint or where.lower().startswith(("http://", "https://")):
        from triton_trace_collector.client.remote import RemoteTransport  # urllib3 is slow to import

        return Traces(RemoteTransport(where, token or os.environ.get("TRITON_TRACE_TOKEN"), timeout))
    path = os.path.abspath(os.path.expanduser(where))
    if os.path.isfile(path):
        return _open_bundle(path)
    if chosen and not create and not os.path.exists(path):
        shown = endpoints.without_secrets(chosen) if "://" in chosen else chosen
        raise NotFoundError(f"there is no folder or bundle {shown!r}; a collector's address starts with http://")
    return Traces(LocalTransport(path))


def _open_bundle(path: str) -> Traces:
    from triton_trace_collector.bundle.archive import read_bundle
    from triton_trace_collector.bundle.importing import mark_imported

    contents, traces = read_bundle(path), Traces(ScratchTransport())
    try:
        mark_imported(contents)
        traces.take_in(spans=contents.spans, attachments=contents.attachments)
    except BaseException:
        traces.close()
        raise
    return traces
