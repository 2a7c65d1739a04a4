"""`triton-trace import`."""

import os
from typing import Annotated

import typer

from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.errors import TraceError


def register(app: typer.Typer) -> None:
    app.command("import")(import_)


def import_(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A file that `triton-trace bundle` wrote.")],
    json: options.Json = False,
    folder: options.Dir = None,
    endpoint: options.Endpoint = None,
    token: options.Token = None,
) -> None:
    """Import a bundle, so that every command works on its compile. Nothing is run, and no other record changes."""
    from triton_trace_collector.bundle.archive import read_bundle

    # Before the folder is opened, so that a bad file leaves no new folder behind.
    contents = read_bundle(os.path.expanduser(file))
    chosen = options.settings(folder, endpoint, token)
    # Such a place opens for reading, with a store that is thrown away.
    if not chosen.endpoint and os.path.exists(chosen.dir) and not os.access(os.path.join(chosen.dir, "."), os.W_OK):
        raise TraceError(
            f"Cannot import into {chosen.dir}: it is no folder that you can write to. Name one with --dir."
        )
    with options.opened(chosen) as traces:
        result = traces.import_bundle(contents)
    detail = result.compile
    if json:
        output.print_json(detail)
        return
    short_id = units.short_id(detail.id)
    output.show(
        output.styled(
            f"{'Already here:' if result.already_here else 'Imported'} {detail.kernel} {short_id} ({detail.status})",
            "bold",
        ),
        output.styled(f"It is alone in the job {detail.job}.") if detail.imported else None,
        *(output.styled(f"Not in the bundle. {line}", "dim") for line in result.left_out),
        output.styled(f"Next: triton-trace show {short_id}{options.place_flags(folder, endpoint)}"),
    )
