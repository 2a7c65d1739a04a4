from typing import Annotated

import msgspec

from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option


def show(
    where: Location,
    id: options.CompileId,
    passes: Annotated[bool, option("--passes", "List every pass.")] = False,
    full: Annotated[bool, option("--full", "Add all options, variables and buffers; cut no message short.")] = False,
    json: options.Json = False,
) -> None:
    """Show one compile: its error, cause, stages, passes, resources and launches."""
    with where.open() as traces:
        detail = traces.show(id)
        if json:
            shown = msgspec.to_builtins(detail)
            if detail.frontend == "interpreter":
                output.print_json(shown | {"interpreted": traces.interpreted(detail.id)})
            else:
                output.print_json(shown | {"findings": traces.index_overflows(detail.id)})
            return
        from triton_trace_collector.cli.views.show import render

        parts = list(render(traces, detail, passes, full, where.flags))
    output.show(*parts)
