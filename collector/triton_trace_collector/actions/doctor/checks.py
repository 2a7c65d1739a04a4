"""The results of `doctor`'s checks, and the short timeout with which the checks read traces."""

from typing import Literal

import msgspec

from triton_trace.base.settings import Settings
from triton_trace_collector.client.traces import Traces, open_traces

TIMEOUT_SECONDS = 10.0


class Check(msgspec.Struct):
    link: str  # the step that was checked, such as "collector"
    status: Literal["ok", "warning", "broken", "skipped"]
    detail: str


class Diagnosis(msgspec.Struct):
    ok: bool
    broken: str | None  # the first broken link
    checks: list[Check]


def open_with_timeout(settings: Settings) -> Traces:
    """Open the traces, giving up on a silent collector much sooner than a query would."""
    return open_traces(settings.location, token=settings.token, create=True, timeout=TIMEOUT_SECONDS)
