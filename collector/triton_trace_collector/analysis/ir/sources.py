"""Reads the Python source that a compile recorded."""

import os
from collections.abc import Iterable

from triton_trace_collector.model.compiles import CodeLine, Error, SourceFunction
from triton_trace_collector.model.reader import HasAttachments, attachment_or_none
from triton_trace_proto.ir.locations import is_tritons_own


class Sources:
    """Looks up lines in the recorded source of a kernel and its callees."""

    def __init__(self, reader: HasAttachments, functions: list[SourceFunction]) -> None:
        self._reader, self._functions = reader, functions
        self._texts: dict[str, list[str]] = {}

    def line(self, places: Iterable[tuple[str, int]]) -> CodeLine | None:
        """Return the first of these places that is in the user's code, with its text.

        Files are matched by name alone: the IR of a cache hit or a replay may have come from another folder.
        """
        fallback = None
        for file, line in places:
            for function in self._functions:
                if os.path.basename(function.file) == os.path.basename(file):
                    lines = self.lines_of(function)
                    if 0 <= line - function.line < len(lines):
                        text = lines[line - function.line].strip()
                        return CodeLine(file=function.file, line=line, function=function.name, text=text)
            if fallback is None and not is_tritons_own(file):
                fallback = CodeLine(file=file, line=line)
        return fallback

    def around(self, error: Error) -> list[tuple[int, str]]:
        """Return the numbered lines around an error's line, or none if its function was not recorded."""
        line = error.line or 0
        above = [function for function in self._functions if function.file == error.file and function.line <= line]
        if function := max(above, key=lambda function: function.line, default=None):
            numbered = list(enumerate(self.lines_of(function), function.line))
            while numbered and not numbered[-1][1].strip():
                numbered.pop()
            if line - function.line < len(numbered):
                return [(number, text.rstrip("\r")) for number, text in numbered if line - 2 <= number <= line + 1]
        return []

    def lines_of(self, function: SourceFunction) -> list[str]:
        """Return a function's source lines, or none if its text is not stored."""
        if function.digest not in self._texts:
            content = attachment_or_none(self._reader, function.digest)
            self._texts[function.digest] = [] if content is None else content.decode(errors="replace").split("\n")
        return self._texts[function.digest]
