"""Format sizes, durations, counts and source lines for display."""

import os
from collections.abc import Sequence
from datetime import datetime


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return "-"
    if milliseconds < 0.9995:
        return f"{milliseconds * 1000:.3g} µs" if milliseconds >= 0.001 else "0 µs"
    if milliseconds < 999.5:
        return f"{milliseconds:.3g} ms"
    if milliseconds < 99_950:
        return f"{milliseconds / 1000:.3g} s"
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60:,} h {minutes % 60} min"


def size(count: int | None) -> str:
    """Format a number of bytes, such as `1.5 MiB`."""
    if count is None:
        return "-"
    value = float(count)
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(value) < 1024 or unit == "GiB":
            break
        value /= 1024
    return f"{value:,.0f} {unit}" if unit == "B" or abs(value) >= 100 else f"{value:.1f} {unit}"


def moment(microseconds: int) -> str:
    """Format a timestamp as local time, with the date unless it is today's."""
    when = datetime.fromtimestamp(microseconds / 1e6)
    return f"{when:%H:%M:%S}" if when.date() == datetime.now().date() else f"{when:%Y-%m-%d %H:%M}"


def counted(count: int, noun: str) -> str:
    """Format a count with its noun, such as `1 compile` or `1,200 passes`."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch', 'sh')) else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    """Join the first `most` names and count the others, as in `a, b and 3 more`."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def short_place(file: str | None, line: int | None) -> str:
    """Format a source line without its folder, such as `model.py:12`."""
    return f"{os.path.basename(file or '')}:{line}"


def short_id(compile_id: str) -> str:
    """Return the start of an id for display, long enough to be unique among a million compiles."""
    return compile_id[:12]
