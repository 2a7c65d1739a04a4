"""`triton-trace export`."""

import gzip
import sys
from pathlib import Path
from typing import Annotated

import typer

from triton_trace_collector.base import units
from triton_trace_collector.base.plain_text import clean_json
from triton_trace_collector.cli import options, output
from triton_trace_collector.errors import TraceError

_DEFAULT_FILE = "triton-trace.perfetto.json"


def register(app: typer.Typer) -> None:
    app.command("export")(export)


def export(
    name: Annotated[str | None, typer.Argument(metavar="[JOB]", help="The job. Default: the newest.")] = None,
    perfetto: Annotated[bool, typer.Option("--perfetto", help="Write Trace Event JSON, for ui.perfetto.dev.")] = False,
    file: Annotated[
        str | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help=f"Where to write; a name in .gz is compressed. Default: stdout, or on a terminal {_DEFAULT_FILE}.",
        ),
    ] = None,
    detailed: Annotated[
        int | None,
        typer.Option(min=0, metavar="N", help="How many of the longest compiles get stages and passes. Default: 500."),
    ] = None,
    job: options.Job = None,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Write a job's timeline, by rank, for another tool."""
    if not perfetto:
        raise TraceError("name a format: triton-trace export --perfetto")
    job = options.one_job(name, job)
    with options.reading(folder, endpoint, token) as traces:
        content = traces.perfetto_trace(job, detailed)
    if file == "-" or (file is None and (json or not sys.stdout.isatty())):
        output.print_bytes(clean_json(content) + b"\n")
        return
    path = Path(file or _DEFAULT_FILE).expanduser()
    if path.suffix == ".gz":
        content = gzip.compress(content, 6)
    try:
        path.write_bytes(content)
    except OSError as error:
        raise TraceError(f"{path} cannot be written: {error.strerror}") from None
    if json:
        output.print_json({"path": output.clean(str(path)), "size": len(content)})
    output.note(f"Wrote {path} ({units.size(len(content))}). Open it at https://ui.perfetto.dev")
