"""Code spans and blocks of Markdown that the text in them cannot end."""

import re


def fence(text: str, least: int) -> str:
    """Return a run of backticks that is longer than any in `text`, and at least `least` long."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code_span(line: str) -> str:
    """Return one line as a code span, or nothing for an empty one."""
    ticks, padding = fence(line, 1), " " * ("`" in line)
    return f"{ticks}{padding}{line}{padding}{ticks}" if line else ""
