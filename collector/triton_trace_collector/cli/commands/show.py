from typing import Annotated

from triton_trace_collector.cli import json_output, options, output
from triton_trace_collector.cli.options import Location, option


def show(
    where: Location,
    id: options.CompileId,
    passes: Annotated[bool, option("--passes", "List every pass.")] = False,
    full: Annotated[bool, option("--full", "Add all options, variables and buffers; cut no message short.")] = False,
    json: options.Json = False,
) -> None:
    """Show one compile: its error, cause, stages, passes, resources and launches."""
    from triton_trace_collector.cli.views.detail import next_steps
    from triton_trace_collector.cli.views.show import Related, render

    with where.open() as traces:
        detail = traces.show(id)
        related = Related.read(traces, detail, full)
    if json:
        output.print_json(json_output.merged(detail, **json_output.merged(related)))
    else:
        steps = () if related.interpreted else next_steps(detail, where.flags)
        output.show(*render(detail, related, every_pass=passes, full=full), *steps)
