from pathlib import Path
from typing import Annotated

from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.errors import TraceError


def lines(
    where: Location,
    id: options.CompileId,
    ncu: Annotated[
        Path | None, option("--ncu FILE", "Add samples and stalls from `ncu --import REPORT --page source --csv`.")
    ] = None,
    everything: Annotated[bool, option("--all", "Also list operations that produced no instruction.")] = False,
    json: options.Json = False,
) -> None:
    """Show the PTX and machine instructions that each Python line and TTGIR operation produced."""
    from triton_trace_collector.cli.views.lines import render

    profile = None if ncu is None else _read_profile(ncu)
    with where.open() as traces:
        found = traces.line_map(id, profile)
        # Without operations, this raises with the reason.
        operations = (
            found.operations
            if found.operations or ((found.ptx or found.machine) and found.sources and not json)
            else traces.lines(id)
        )
    if json:
        output.print_json(operations)
        for note in found.notes:
            output.note(note, "yellow")
    else:
        output.show(*render(found, everything=everything))


def _read_profile(path: Path) -> bytes:
    from triton_trace_collector.analysis.lines.ncu import MAX_BYTES

    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise TraceError(f"cannot read the profile {path}: {error.strerror}") from None
