"""Opens a folder or a bundle for `triton-trace ui` to serve."""

import contextlib
import os
from collections.abc import Callable, Iterator

from triton_trace_collector.client.journals import Journals
from triton_trace_collector.client.local import LocalTransport
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.ingest.trace_folder import TraceFolder


@contextlib.contextmanager
def open_for_serving(path: str) -> Iterator[tuple[TraceFolder, str | None, Callable[[], None] | None]]:
    """Yield the folder to serve, the viewer's first page, and a function that converts running jobs' journals."""
    if os.path.isfile(path):
        with open_traces(path) as bundle:
            assert isinstance(bundle.transport, LocalTransport)
            newest = bundle.compiles(limit=1)
            yield bundle.transport.folder, f"/compiles/{newest[0].id}" if newest else None, None
    else:
        with contextlib.closing(Journals(path)) as journals:
            yield TraceFolder(path, journals.outbox), None, journals.convert
