"""`triton-trace report`."""

import gc
from typing import Annotated

import typer

from triton_trace_collector.cli import options, output


def register(app: typer.Typer) -> None:
    app.command("report")(report)


def report(
    name: Annotated[
        str | None, typer.Argument(metavar="[JOB]", help="A job's name, or a unique prefix. Default: the newest job.")
    ] = None,
    job: options.Job = None,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """List what to fix first in a job, ranked by time lost.

    Failures, recompiles by argument, compiles after warm-up, slow passes, autotuning, ranks that repeated work,
    straggled or disagreed, spills, warnings, shared memory, and the kernels with the most GPU time.
    """
    from triton_trace_collector.cli.views.report import render

    job = options.one_job(name, job)
    gc.disable()  # a large job makes many objects and no cycles, and the process ends soon
    with options.reading(folder, endpoint, token) as traces:
        result = traces.report(job)
    gc.freeze()  # nor need its exit look for any
    if json:
        output.print_json(result)
    else:
        output.show(*render(result, options.place_flags(folder, endpoint)))
