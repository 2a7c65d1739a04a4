"""The traces as `doctor` reads them: it gives up on a silent collector long before a query would."""

from __future__ import annotations

from typing import TYPE_CHECKING

from triton_trace.base.settings import Settings

if TYPE_CHECKING:
    from triton_trace_collector.client.traces import Traces

PATIENCE_SECONDS = 10.0


def opened(settings: Settings) -> Traces:
    from triton_trace_collector.client.traces import open_traces

    return open_traces(settings.endpoint or settings.dir, token=settings.token, create=True, timeout=PATIENCE_SECONDS)
