from pathlib import Path
from typing import Annotated

from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, argument, option
from triton_trace_collector.errors import TraceError


def baseline(
    where: Location,
    job: Annotated[str | None, argument("[JOB]", "A job's name, or a trace folder. Default: the newest job.")] = None,
    file: Annotated[Path | None, option("--output -o FILE", "The file to write. Default: stdout.")] = None,
    json: options.Json = False,
) -> None:
    """Write a small file about a job's kernels, which a repository can commit and `compare` can read.

    The same source gives the same file, in any folder: it has no times, hosts or absolute paths.
    """
    from triton_trace_collector.client import baseline_file, comparing

    with where.open() as traces:
        summary = comparing.summary(traces, job)
    variants = summary.variants
    if not variants:
        raise TraceError(f"{summary.job} compiled nothing: the interpreter ran its launches")
    if pending := sum(each.pending for each in variants):
        output.note(
            f"Replay is pending for {units.counted(pending, 'variant')}, so the baseline lacks their registers and "
            "spills. Run `triton-trace flush`, and write it again.",
            "yellow",
        )
    content = baseline_file.encode(summary)
    if file is None or str(file) == "-":
        output.print_bytes(content)
        return
    output.write_file(file, content)
    kernels = len({each.kernel for each in variants})
    if json:
        output.print_json(
            {"path": output.clean(str(file)), "kernels": kernels, "variants": len(variants), "size": len(content)}
        )
    else:
        held = f"{units.counted(len(variants), 'variant')} of {units.counted(kernels, 'kernel')}"
        output.show(output.styled(f"Wrote {file} ({units.size(len(content))}): {held}."), page=False)
