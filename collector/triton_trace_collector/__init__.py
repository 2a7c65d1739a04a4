"""The collector: it stores traces and IR, and answers questions about them."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from triton_trace_collector.errors import TraceError

if TYPE_CHECKING:
    from triton_trace_collector.client.traces import Traces
    from triton_trace_collector.model.bisection import Bisection
    from triton_trace_collector.model.recompile import Recompilation
    from triton_trace_collector.model.warm import WarmResult

__all__ = ["TraceError", "bisect", "open", "recompile", "to_pandas", "warm"]


def open(dir_or_url: str | os.PathLike[str] | None = None, *, token: str | None = None) -> Traces:
    """Opens a trace folder or a collector for queries. The default is the one that the CLI would read."""
    from triton_trace_collector.client.traces import open_traces  # the CLI imports this package, and must start quickly

    traces = open_traces(dir_or_url, token=token)
    if _prepare_notebook():
        from triton_trace_collector.notebook import NotebookTraces

        return NotebookTraces(traces.transport)
    return traces


def recompile(
    job_or_id: str,
    job: str,
    *,
    target: str | None = None,
    python: str | os.PathLike[str] | None = None,
    set: Mapping[str, object] | Sequence[str] = (),
    ir: str | os.PathLike[str] | None = None,
    skip_pass: Sequence[str] = (),
    workers: int | None = None,
    timeout: float = 600,
    replay: bool = True,
    trust: bool = False,
    where: str | os.PathLike[str] | None = None,
    token: str | None = None,
) -> Recompilation:
    """Compiles recorded kernels again into the new job `job`, as `triton-trace recompile` does."""
    from triton_trace_collector.actions import location, recompile
    from triton_trace_collector.actions.recompile.changes import parse_changes

    _prepare_notebook()
    changes = parse_changes(target=target, python=python, values=set, ir=ir, skipped_passes=skip_pass)
    settings = location.settings_for(where, token)
    return recompile.recompile(
        job_or_id, job, settings, changes, workers=workers, timeout=timeout, replay=replay, trust=trust
    )


def warm(
    job: str,
    cache: str | os.PathLike[str],
    *,
    used_at: str | None = None,
    python: str | None = None,
    trust: bool = False,
    where: str | os.PathLike[str] | None = None,
    token: str | None = None,
) -> WarmResult:
    """Fills a Triton cache from a job's trace, as `triton-trace warm` does. `where` is a folder or a collector."""
    from triton_trace_collector.actions import warm

    with open(where, token=token) as traces:
        return warm.warm(traces, job, cache, used_at=used_at, python=python, trust=trust)


def bisect(
    command: Sequence[str],
    *,
    target: str | None = None,
    timeout: float | None = None,
    repeat: int = 2,
    output: str | os.PathLike[str] = ".",
    where: str | os.PathLike[str] | None = None,
    token: str | None = None,
) -> Bisection:
    """Finds the pass that makes a command fail, as `triton-trace bisect` does. `where` is a folder or a collector."""
    from triton_trace_collector.actions import bisect, location

    _prepare_notebook()
    settings = location.settings_for(where, token)
    return bisect.bisect(command, settings, target=target, timeout=timeout, repeat=repeat, output=output)


def to_pandas(results: Iterable[object]) -> Any:
    """Returns a data frame with a row for each result. Nested fields become columns such as `options.num_warps`."""
    import msgspec
    import pandas

    return pandas.json_normalize(msgspec.to_builtins(list(results)))


def _prepare_notebook() -> bool:
    """Makes IPython display our results. Returns False outside IPython."""
    if shell := "IPython" in sys.modules and sys.modules["IPython"].get_ipython():
        from triton_trace_collector import notebook

        notebook.register(shell)
    return bool(shell)
