"""Opens a folder or a bundle for `triton-trace ui` to serve."""

import contextlib
import os
from collections.abc import Callable, Iterator

from triton_trace_collector.client.local import LocalTransport
from triton_trace_collector.client.traces import open_traces
from triton_trace_collector.ingest.trace_folder import TraceFolder


@contextlib.contextmanager
def open_for_serving(path: str) -> Iterator[tuple[TraceFolder, str | None, Callable[[], None]]]:
    """Yield the folder to serve, the viewer's first page, and a function that converts running jobs' journals."""
    with open_traces(path, create=True) as traces:
        local = traces.transport
        assert isinstance(local, LocalTransport)
        in_bundle = traces.compiles(limit=1) if os.path.isfile(path) else []
        yield local.folder, f"/compiles/{in_bundle[0].id}" if in_bundle else None, local.journals.convert
