from typing import Annotated

from triton_trace_collector.cli import formats, options, output
from triton_trace_collector.cli.options import Location, option


def explain(
    where: Location,
    id: options.CompileId,
    everything: Annotated[bool, option("--all", "List every row, and the instructions of each Python line.")] = False,
    format: formats.Option = formats.Format.TEXT,
    json: options.Json = False,
) -> None:
    """Say what the compiler made of a kernel, and what holds it back.

    It lists the findings about the code, then each load, store, loop, dot and layout conversion, and the occupancy.
    """
    from triton_trace_collector.cli.markdown import explain as markdown
    from triton_trace_collector.cli.views.explain import render

    as_markdown = formats.wants_markdown(format, json)
    with where.open() as traces:
        answer = traces.explain(id)
    if json:
        output.print_json(answer)
    elif as_markdown:
        output.print_bytes(markdown.render(answer, everything=everything).encode())
    else:
        output.show(*render(answer, where.flags, everything=everything))
