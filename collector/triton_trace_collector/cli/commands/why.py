from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location


def why(where: Location, id: options.CompileId, json: options.Json = False) -> None:
    """Say why a kernel was compiled again, what that cost, and how to avoid it.

    It is compared with the earlier compile of that kernel that differs least: this job's first, then earlier jobs'.
    """
    from triton_trace_collector.cli.views.why import render

    with where.open() as traces:
        answer = traces.why(id)
    if json:
        output.print_json(answer)
    else:
        output.show(*render(answer))
