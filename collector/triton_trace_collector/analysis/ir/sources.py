"""Reads the Python source that a compile recorded."""

import os
from collections.abc import Iterable

from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CodeLine, SourceFunction
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.ir.locations import is_tritons_own


class Sources:
    """Looks up lines in the recorded source of a kernel and its callees."""

    def __init__(self, reader: Reader, functions: list[SourceFunction]) -> None:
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

    def lines_of(self, function: SourceFunction) -> list[str]:
        """Return a function's source lines, or none if its text is not stored."""
        if function.digest not in self._texts:
            try:
                self._texts[function.digest] = (
                    self._reader.attachment(function.digest).decode(errors="replace").split("\n")
                )
            except NotFoundError:
                self._texts[function.digest] = []
        return self._texts[function.digest]
