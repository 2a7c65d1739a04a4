"""Options that several commands share, and the settings and traces that they select."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer
from triton_trace.settings import Settings

import triton_trace_collector

if TYPE_CHECKING:
    from triton_trace_collector.traces import Traces

_WHERE = "Where the traces are"

Dir = Annotated[
    str | None,
    typer.Option("--dir", metavar="DIR", help="The trace folder. Default: TRITON_TRACE_DIR.", rich_help_panel=_WHERE),
]
Endpoint = Annotated[
    str | None,
    typer.Option(
        "--endpoint", metavar="URL", help="The collector. Default: TRITON_TRACE_ENDPOINT.", rich_help_panel=_WHERE
    ),
]
Token = Annotated[
    str | None,
    typer.Option(
        "--token", metavar="TOKEN", help="Its bearer token. Default: TRITON_TRACE_TOKEN.", rich_help_panel=_WHERE
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else on stdout.")]
Job = Annotated[str | None, typer.Option("--job", metavar="JOB", help="Only this job.")]
CompileId = Annotated[
    str, typer.Argument(metavar="ID", help="A compile's id, a unique prefix of it, or a kernel's name (its newest).")
]


def settings(folder: str | None = None, endpoint: str | None = None, token: str | None = None) -> Settings:
    """The TRITON_TRACE_ variables with these flags over them. Child processes inherit the result."""
    for name, value in (("DIR", folder), ("ENDPOINT", endpoint), ("TOKEN", token)):
        if value is not None:
            os.environ[f"TRITON_TRACE_{name}"] = value
    return Settings.from_environment()


@contextlib.contextmanager
def reading(folder: str | None = None, endpoint: str | None = None, token: str | None = None) -> Iterator[Traces]:
    """The traces that a command reads. `--dir` alone means that folder, even when TRITON_TRACE_ENDPOINT is set."""
    chosen = settings(folder, endpoint, token)
    if chosen.endpoint and (endpoint or not folder):
        place = chosen.endpoint
    else:
        from triton_trace.sidecar import control

        place = chosen.dir
        control.catch_up(place)
    traces = triton_trace_collector.open(place, token=chosen.token)
    try:
        yield traces
    finally:
        traces.transport.close()
