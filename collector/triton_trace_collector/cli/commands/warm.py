from typing import Annotated

import typer

from triton_trace_collector.actions import warm as action
from triton_trace_collector.cli import json_output, options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.cli.views.warm import render
from triton_trace_collector.model.warm import WarmResult


def warm(
    where: Location,
    job: Annotated[str, argument("JOB", "The job whose trace to use.")],
    cache: Annotated[str, option("--cache DIR", "The Triton cache to fill. It may be in use.")],
    used_at: Annotated[
        str | None, option("--used-at PATH", "The cache's path when it is used, as in an image. Default: DIR.")
    ] = None,
    python: Annotated[
        str | None, option("--python PATH", "The Python whose Triton will use the cache. Default: this one.")
    ] = None,
    trust: Annotated[bool, option("--trust", "Accept records that you did not write on this host.")] = False,
    json: options.Json = False,
) -> None:
    """Fill a Triton cache with a job's compiles and autotuning choices.

    It needs no GPU and compiles nothing. It lists what it could not warm. The exit code is 1 if that is everything.
    """
    json_output.check_fields(WarmResult)
    with where.open() as traces:
        result = action.warm(traces, job, cache, used_at=used_at, python=python, trust=trust)
    if json:
        output.print_json(result)
    else:
        output.show(*render(result))
    if result.is_empty:
        raise typer.Exit(1)
