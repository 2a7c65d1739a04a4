"""What the tracer could not keep or deliver, in words."""

from collections import Counter
from collections.abc import Iterable

from triton_trace.sidecar import control
from triton_trace_collector.base import units
from triton_trace_collector.model.jobs import Drop

_SHOWN = 8


def describe(stored: Iterable[Drop], folder: str | None) -> list[str]:
    """The store knows the drops whose count reached it, and the folder also those whose count never could."""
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
    return [
        f"{units.counted(status.messages, 'message')} for {status.url} not yet delivered; "
        "`triton-trace flush` sends them"
        for status in control.status(folder)
        if status.url and status.messages
    ]
