"""Compares jobs, trace folders and baseline files. Paths are opened here, on the user's machine, never by a server."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from triton_trace_collector.analysis.compare import compare_sides, gate, keep_page, sides, summaries
from triton_trace_collector.analysis.compare.sides import Side, Stored
from triton_trace_collector.client import baseline_file
from triton_trace_collector.client.local import LocalTransport
from triton_trace_collector.errors import NotFoundError, TraceError
from triton_trace_collector.model.baseline import JobSummary
from triton_trace_collector.model.compare import Comparison
from triton_trace_collector.queries.registry import Queries
from triton_trace_proto.folder import is_trace_folder

Operand = str | os.PathLike[str]


def compare(
    traces: Queries, before: Operand, after: Operand, fail_on: str | None, limit: int | None, offset: int
) -> Comparison:
    rules = gate.parse(fail_on)
    operands = [_classify(traces, each) for each in (before, after)]
    with _naming_missing_paths(operands), contextlib.ExitStack() as opened:
        if isinstance(operands[0], str) and isinstance(operands[1], str):
            return Queries.compare(traces, operands[0], operands[1], fail_on, limit=limit, offset=offset)
        loaded = [_load(traces, each, opened) for each in operands]
        if isinstance(loaded[0], Stored) and isinstance(loaded[1], Stored):
            old, new = sides.read_sides(loaded[0], loaded[1])
        else:  # A summary's inputs lack their folders, so both sides must be summaries.
            old, new = (_summarized_side(*each) for each in zip(operands, loaded, strict=True))
        return keep_page(compare_sides(old, new, rules), limit, offset)


def summary(traces: Queries, job: Operand | None) -> JobSummary:
    """Return the summary of a job, a trace folder or a baseline file."""
    operand = None if job is None else _classify(traces, job)
    with _naming_missing_paths([operand]), contextlib.ExitStack() as opened:
        loaded = _load(traces, operand, opened)
        return summaries.summarize(loaded) if isinstance(loaded, Stored) else loaded


def _classify(traces: Queries, operand: Operand) -> str | Path:
    """Return a job's name as a string, and a path as a Path. A job wins over a file of exactly its name."""
    if not isinstance(operand, str):
        return Path(operand) if isinstance(operand, os.PathLike) else operand  # The query names a wrong type.
    if not os.path.exists(operand) or (os.path.isdir(operand) and not is_trace_folder(operand)):
        return operand
    return operand if not _looks_like_a_path(operand) and traces.compiles(job=operand, limit=1) else Path(operand)


def _looks_like_a_path(name: str) -> bool:
    return "/" in name or name.endswith(".json")


def _load(traces: Queries, operand: str | Path | None, opened: contextlib.ExitStack) -> Stored | JobSummary:
    if not isinstance(operand, Path):
        if isinstance(traces.transport, LocalTransport):
            return sides.stored_job(traces.transport.current_reader(), operand)
        return traces.job_summary(operand)
    if not operand.exists():
        raise TraceError(f"there is no file or folder {operand}")
    if not operand.is_dir():
        return baseline_file.read(operand, str(operand))
    if not is_trace_folder(str(operand)):
        raise TraceError(f"the folder {operand} holds no traces")
    transport = opened.enter_context(contextlib.closing(LocalTransport(os.path.abspath(operand))))
    return sides.stored_folder(transport.current_reader(), str(operand))


def _summarized_side(operand: str | Path, loaded: Stored | JobSummary) -> Side:
    if isinstance(loaded, Stored):
        return summaries.side_of(summaries.summarize(loaded), loaded.kind)
    return summaries.side_of(loaded, "baseline" if isinstance(operand, Path) else "job")


@contextlib.contextmanager
def _naming_missing_paths(operands: Sequence[str | Path | None]) -> Iterator[None]:
    """Add to "no such job" that the name is no baseline or trace folder either, if it looks like a path."""
    try:
        yield
    except NotFoundError as error:
        for name in (each for each in operands if isinstance(each, str)):
            if os.path.isdir(name) and not is_trace_folder(name):
                raise NotFoundError(f"The folder {name} holds no traces. {error}") from None
            if _looks_like_a_path(name):
                raise NotFoundError(f"There is no file or folder {name}. {error}") from None
        raise
