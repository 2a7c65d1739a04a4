"""`triton-trace why`."""

import typer

from triton_trace_collector.cli import options, output


def register(app: typer.Typer) -> None:
    app.command("why")(why)


def why(
    id: options.CompileId,
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Say why a kernel was compiled again, what that cost, and how to avoid it.

    It is compared with the earlier compile of that kernel that differs least: this job's first, then earlier jobs'.
    """
    from triton_trace_collector.cli.views.why import render

    with options.reading(folder, endpoint, token) as traces:
        answer = traces.why(id)
    if json:
        output.print_json(answer)
    else:
        output.show(*render(answer))
