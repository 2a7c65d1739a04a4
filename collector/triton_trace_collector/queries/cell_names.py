"""Replaces the files of notebook cells in a query's result, such as /tmp/ipykernel_71/3829.py, by the cells' names."""

import os
import re
from operator import attrgetter
from typing import TypeVar

import msgspec

from triton_trace_collector.model.jobs import Cell
from triton_trace_collector.model.reader import Reader

R = TypeVar("R")
_CELL_FILE = re.compile(rb"/(?:ipykernel_\d+/|ipython-input-)\d+\.py")


def with_cell_names(reader: Reader, result: R, kind: type[R]) -> R:
    encoded = msgspec.json.encode(result)
    if not _CELL_FILE.search(encoded):
        return result
    # A cell that runs again keeps its file, and the notebook shows its latest number.
    cells = sorted(reader.events(Cell, None), key=attrgetter("time_us"))
    by_path = {cell.file: cell.name for cell in cells if msgspec.json.encode(cell.file)[1:-1] in encoded}
    names = {
        msgspec.json.encode(spelling)[1:-1]: msgspec.json.encode(name)[1:-1]
        for path, name in by_path.items()
        if _CELL_FILE.search(path.encode())
        for spelling in (path, os.path.basename(path))
    }
    if not names:
        return result
    # A path in quotes is part of IR or of a traceback, which stay as they were.
    pattern = rb'(?<![\w/.-])(?:%s)(?!\\")' % b"|".join(map(re.escape, names))
    return msgspec.json.decode(re.sub(pattern, lambda match: names[match[0]], encoded), type=kind)
