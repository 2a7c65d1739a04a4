"""Replaces the files of notebook cells in a query's result, such as /tmp/ipykernel_71/3829.py, by the cells' names."""

import contextlib
import os
import re
from typing import TypeVar

import msgspec

from triton_trace_collector.errors import TraceError
from triton_trace_collector.model.jobs import Cell
from triton_trace_collector.model.reader import Reader

R = TypeVar("R")
_CELL_FILE = re.compile(rb"/(?:ipykernel_\d+/|ipython-input-)\d+\.py")


def with_cell_names(reader: Reader, result: R, kind: type[R], id: str | None) -> R:
    """`id` is the compile that the query was about, if any."""
    encoded = msgspec.json.encode(result)
    if not (files := {each.decode() for each in _CELL_FILE.findall(encoded)}):
        return result
    cells = [
        cell
        for cell in reader.events(Cell, None)
        if cell.file.endswith(tuple(files)) and msgspec.json.encode(cell.file)[1:-1] in encoded
    ]
    own_jobs = {job for job in {cell.job for cell in cells} if job and msgspec.json.encode(job) in encoded}
    with contextlib.suppress(TraceError):
        if id and (job := reader.detail(reader.resolve(id)).job):
            own_jobs = {job}
    # The same code has the same file in another notebook, and when it runs again: then the notebook shows a new number.
    by_path = {cell.file: cell.name for cell in sorted(cells, key=lambda cell: (cell.job in own_jobs, cell.time_us))}
    names = {
        msgspec.json.encode(spelling)[1:-1]: msgspec.json.encode(name)[1:-1]
        for path, name in by_path.items()
        for spelling in (path, os.path.basename(path))
    }
    if not names:
        return result
    # A path in quotes is part of IR or of a traceback, which stay as they were.
    pattern = rb'(?<![\w/.-])(?:%s)(?!\\")' % b"|".join(map(re.escape, names))
    return msgspec.json.decode(re.sub(pattern, lambda match: names[match[0]], encoded), type=kind)
