from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated

from triton_trace_collector.base import units
from triton_trace_collector.cli import json_output, options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.errors import TraceError

if TYPE_CHECKING:
    from triton_trace_collector.model.bundle import ImportResult
    from triton_trace_collector.model.dump_import import DumpImport


def import_(
    where: Location,
    file: Annotated[str, argument("FILE", "A file that `triton-trace bundle` wrote, or a CUDA core dump.")],
    job: Annotated[str | None, option("--job JOB", "A core dump's job. Default: found by its binary.")] = None,
    json: options.Json = False,
) -> None:
    """Import a bundle's compile, or a CUDA core dump's fault. Nothing is run, and no other record changes."""
    from triton_trace_collector.bundle.archive import read_bundle
    from triton_trace_collector.client import dumps
    from triton_trace_proto.cuda.core_dump import CoreDump

    # Before the folder is opened, so that a bad file leaves no new folder behind.
    path = os.path.expanduser(file)
    contents = dumps.read_dump(path) if dumps.is_elf_file(path) else read_bundle(path)
    if job is not None and not isinstance(contents, CoreDump):
        raise TraceError("--job is for a core dump. A bundle's compile always gets a job of its own.")
    settings = where.settings()
    # A bundle or a read-only folder would open with a temporary store, and the import would be lost.
    if (
        not settings.endpoint
        and os.path.exists(settings.dir)
        and not os.access(os.path.join(settings.dir, "."), os.W_OK)
    ):
        raise TraceError(
            f"Cannot import into {settings.dir}: it is not a folder that you can write to. Name one with --dir."
        )
    with where.open(create=True) as traces:
        if isinstance(contents, CoreDump):
            _print_dump(traces.import_dump(contents, job), json, where.flags)
        else:
            _print_bundle(traces.import_bundle(contents), json, where.flags)


def _print_dump(result: DumpImport, json: bool, flags: str) -> None:
    if json:
        output.print_json(result)
        return
    if result.job is None:
        outcome = "Nothing was stored. To add this to a job's report, name the job with --job."
    else:
        outcome = (
            f"{'Already here:' if result.already_here else 'Imported:'} it is in the report of the job {result.job}."
        )
    output.show(
        output.styled(result.finding.title, "bold red"),
        *map(output.indented, result.finding.details),
        output.styled(outcome, "bold"),
        output.styled(f"Next: triton-trace show {units.short_id(result.compile.id)}{flags}")
        if result.compile
        else None,
    )


def _print_bundle(result: ImportResult, json: bool, flags: str) -> None:
    detail = result.compile
    if json:
        output.print_json(json_output.merged(detail, already_here=result.already_here, left_out=result.left_out))
        return
    short_id = units.short_id(detail.id)
    output.show(
        output.styled(
            f"{'Already here:' if result.already_here else 'Imported'} {detail.kernel} {short_id} ({detail.status})",
            "bold",
        ),
        output.styled(f"It is alone in the job {detail.job}.") if detail.imported else None,
        *(output.styled(f"Not in the bundle. {line}", "dim") for line in result.left_out),
        output.styled(f"Next: triton-trace show {short_id}{flags}"),
    )
