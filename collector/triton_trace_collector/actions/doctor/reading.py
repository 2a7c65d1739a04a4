"""The traces as `doctor` reads them: it gives up on a silent collector long before a query would."""

from __future__ import annotations

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from triton_trace.base.settings import Settings
from triton_trace_collector.cli import options

if TYPE_CHECKING:
    from triton_trace_collector.client.traces import Traces

PATIENCE_SECONDS = 10.0


def opened(settings: Settings) -> AbstractContextManager[Traces]:
    from triton_trace_collector.client.remote import RemoteTransport
    from triton_trace_collector.client.traces import Traces

    if not settings.endpoint:
        return options.opened(settings)
    return Traces(RemoteTransport(settings.endpoint, settings.token, PATIENCE_SECONDS))
