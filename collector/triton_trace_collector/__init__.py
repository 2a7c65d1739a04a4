"""The collector: it stores traces and IR, and answers questions about them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from triton_trace_collector.errors import TraceError

if TYPE_CHECKING:
    from triton_trace_collector.client.traces import Traces

__all__ = ["TraceError", "open"]


def open(dir_or_url: str | os.PathLike[str] | None = None, *, token: str | None = None) -> Traces:
    """Opens a trace folder or a collector for queries. The default is the one that the CLI would read."""
    from triton_trace_collector.client.traces import open_traces  # the CLI imports this package, and must start quickly

    return open_traces(dir_or_url, token=token)
