import gc
from typing import Annotated

from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument


def report(
    where: Location,
    name: Annotated[str | None, argument("[JOB]", "A job's name or prefix. Default: the newest.")] = None,
    job: options.Job = None,
    json: options.Json = False,
) -> None:
    """List what to fix first in a job, ranked by time lost.

    Failures, recompiles by argument, compiles after warm-up, slow passes, autotuning, ranks that repeated work,
    straggled or disagreed, spills, warnings, shared memory, and the kernels with the most GPU time.
    """
    from triton_trace_collector.cli.views.report import render

    job = options.one_job(name, job)
    gc.disable()  # a large job makes many objects and no cycles, and the process ends soon
    with where.open() as traces:
        result = traces.report(job)
    gc.freeze()  # so that the exit does not look for cycles either
    if json:
        output.print_json(result)
    else:
        output.show(*render(result, where.flags))
