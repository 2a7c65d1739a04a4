"""Describes the records that the tracer dropped or has not delivered yet."""

from collections import Counter
from collections.abc import Iterable

from triton_trace.sidecar import control
from triton_trace_collector.base import units
from triton_trace_collector.model.jobs import Drop

_SHOWN = 8


def describe(stored: Iterable[Drop], folder: str | None) -> list[str]:
    """Return a line for each cause of drops, from the store's counts and from the folder's undelivered ones."""
    delivered: Counter[tuple[str, str]] = Counter()
    tallied: Counter[tuple[str, str]] = Counter()
    for drop in stored:
        delivered[drop.what, drop.reason] += drop.count
    for status in control.status(folder) if folder else ():
        for what, reason, count in status.drops:
            tallied[what, reason] += count
    drops = (delivered | tallied).most_common()
    lines = [f"Dropped {what} ({count:,}): {reason}" for (what, reason), count in drops[:_SHOWN]]
    if rest := sum(count for _, count in drops[_SHOWN:]):
        lines.append(f"Dropped {rest:,} more, for other reasons")
    return lines


def undelivered(folder: str) -> list[str]:
    """Return a line for each address that the folder still has messages for."""
    return [
        f"{units.counted(status.messages, 'message')} for {status.url} not yet delivered; "
        "`triton-trace flush` sends them"
        for status in control.status(folder)
        if status.url and status.messages
    ]
