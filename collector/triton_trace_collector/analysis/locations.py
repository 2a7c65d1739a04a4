"""Resolves the locations in an MLIR text to source lines."""

import re
from collections.abc import Iterator

_ALIAS = re.compile(r"^(#loc\d*) = loc\((.*)\)$", re.MULTILINE)
_PART = re.compile(r'(#loc\d*)|"((?:[^"\\]|\\.)*)"(?::(\d{1,9}))?')
_ESCAPE = re.compile(rb"\\([0-9A-Fa-f]{2}|\\)")


class Locations:
    """A location is what stands inside `loc(...)`: an alias, or an expression of files, names and call sites."""

    def __init__(self, mlir: str) -> None:
        self._aliases = dict(_ALIAS.findall(mlir))

    def places(self, location: str) -> list[tuple[str, int]]:
        """Files and lines, a callee before its caller."""
        return [(text, line) for text, line in self._parts(location) if line is not None]

    def name(self, location: str) -> str | None:
        """The variable that the value was assigned to, which Triton records from 3.5."""
        return next((text for text, line in self._parts(location) if line is None), None)

    def _parts(self, location: str) -> Iterator[tuple[str, int | None]]:
        pending, seen = _PART.findall(location)[::-1], set()
        while pending:
            alias, text, line = pending.pop()
            if not alias:
                yield unescaped(text), int(line) if line else None
            elif alias not in seen:
                seen.add(alias)
                pending += _PART.findall(self._aliases.get(alias, ""))[::-1]


def unescaped(text: str) -> str:
    raw = _ESCAPE.sub(
        lambda match: b"\\" if match[1] == b"\\" else bytes([int(match[1], 16)]), text.encode(errors="replace")
    )
    return raw.decode(errors="replace")
