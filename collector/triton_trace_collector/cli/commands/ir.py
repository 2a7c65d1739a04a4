import base64
import sys
from typing import Annotated

from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.base import units
from triton_trace_collector.cli import options, output
from triton_trace_collector.cli.options import Location, option
from triton_trace_collector.errors import TraceError
from triton_trace_proto import ids
from triton_trace_proto.backends import BINARY_STAGES


def ir(
    where: Location,
    id: options.CompileId,
    stage: Annotated[str | None, option("--stage STAGE", "This stage's output, such as ttgir, ptx or sass.")] = None,
    pass_: Annotated[str | None, option("--pass PASS", "The IR after this pass: its index or its name.")] = None,
    json: options.Json = False,
) -> None:
    """Print the IR after a stage or a pass, byte for byte. With neither, print the last text: PTX or AMDGCN."""
    with where.open() as traces:
        detail = traces.show(id)
        index = None if pass_ is None else snapshots.after_pass(detail, snapshots.find_pass(detail, pass_)).pass_index
        if stage is None and index is None:
            stage = next(reversed(snapshots.stage_versions(detail)), None)
        content = traces.ir(detail.id, stage=stage, pass_index=index)
    if index is not None and detail.passes_state == "diverged":
        output.note(snapshots.DIVERGED, "yellow")
    binary = stage in BINARY_STAGES
    if json:
        body = {"base64": base64.b64encode(content).decode()} if binary else {"text": content.decode(errors="replace")}
        output.print_json({"id": detail.id, "stage": stage, "pass": index, "digest": ids.digest(content), **body})
    elif not sys.stdout.isatty():
        output.print_bytes(content)
    elif binary:
        raise TraceError(f"{stage} is {units.size(len(content))} of binary; send it to a file with > kernel.{stage}")
    else:
        output.print_paged(output.clean(content.decode(errors="replace")).removesuffix("\n") + "\n")
