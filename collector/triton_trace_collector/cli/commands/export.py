import gzip
import sys
from pathlib import Path
from typing import Annotated

from triton_trace_collector.base import units
from triton_trace_collector.base.plain_text import clean_json
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.errors import TraceError

_DEFAULT_FILE = "triton-trace.perfetto.json"


def export(
    where: Location,
    name: Annotated[str | None, argument("[JOB]", "The job. Default: the newest.")] = None,
    perfetto: Annotated[bool, option("--perfetto", "Write Trace Event JSON, for ui.perfetto.dev.")] = False,
    file: Annotated[
        str | None,
        option(
            "--output -o FILE", f"The file; `.gz` compresses it. Default: stdout, or on a terminal {_DEFAULT_FILE}."
        ),
    ] = None,
    detailed: Annotated[
        int | None, option("--detailed N", "Show stages and passes of the N longest compiles. Default: 500.", min=0)
    ] = None,
    job: options.Job = None,
    json: options.Json = False,
) -> None:
    """Export a job's timeline for Perfetto, with one row per rank."""
    if not perfetto:
        raise TraceError("name a format: triton-trace export --perfetto")
    job = options.one_job(name, job)
    with where.open() as traces:
        content = traces.perfetto_trace(job, detailed)
    if file == "-" or (file is None and (json or not sys.stdout.isatty())):
        output.print_bytes(clean_json(content) + b"\n")
        return
    path = Path(file or _DEFAULT_FILE).expanduser()
    if path.suffix == ".gz":
        content = gzip.compress(content, 6)
    output.write_file(path, content)
    if json:
        output.print_json({"path": output.clean(str(path)), "size": len(content)})
    output.note(f"Wrote {path} ({units.size(len(content))}). Open it at https://ui.perfetto.dev")
