import os
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option


def bundle(
    where: Location,
    id: options.CompileId,
    file: Annotated[str | None, option("--output -o FILE", "The file or folder. Default: KERNEL-ID.zip.")] = None,
    strip: Annotated[
        bool,
        option(
            "--strip/--no-strip --strip-paths",
            "Remove folders, the names of hosts, users and the job, and the binary, which holds paths.",
        ),
    ] = True,
    json: options.Json = False,
) -> None:
    """Write one zip file to share a compile, and list what it holds.

    It has the source, signature, options, environment, command, IR and error, a report to paste into an issue, and a
    script that repeats the compile or its failure with Triton alone and no GPU.
    """
    from triton_trace_collector.bundle import archive

    if file == "-":
        raise typer.BadParameter("--output takes a file or a folder: stdout is for the list of what the bundle holds")
    with where.open() as traces:
        data = traces.bundle(id, strip)
    manifest = archive.parse(data, "The bundle").manifest
    path = Path(os.path.expanduser(file or "."))
    if path.is_dir() or (file or "").endswith("/"):
        path /= f"{archive.stem(manifest.kernel, manifest.compile_id)}.zip"
    output.write_file(path, data)
    if json:
        output.print_json({"path": output.clean(str(path)), **msgspec.to_builtins(manifest)})
        return
    rows = ((units.size(each.size), each.path, each.description) for each in manifest.files)
    privacy = "It holds your kernel's source. " + (
        "Folders and the names of hosts, users and the job are removed; --no-strip keeps them."
        if strip
        else "It also names folders, hosts and users, and has your resource attributes."
    )
    output.show(
        output.styled(f"Wrote {path} ({units.size(len(data))})", "bold"),
        output.indented(output.table([">", "", "*"], rows)),
        *output.section("Left out", *map(output.styled, manifest.left_out)),
        "",
        output.styled(privacy, "yellow"),
        page=False,
    )
