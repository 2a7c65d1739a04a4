"""A line of the user's Python, as spans and query results carry it."""

import msgspec


class CodeLine(msgspec.Struct, kw_only=True):
    """A line of Python source, with its function and text where they are known."""

    file: str
    line: int
    function: str | None = None
    text: str | None = None
