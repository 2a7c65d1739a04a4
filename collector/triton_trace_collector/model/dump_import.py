"""The result of importing a CUDA core dump."""

import msgspec

from triton_trace_collector.model.compiles import Compile
from triton_trace_collector.model.findings import Finding
from triton_trace_proto.cuda.core_dump import CoreDump


class DumpImport(msgspec.Struct, kw_only=True):
    """What importing a core dump found, and the job that it was stored in."""

    finding: Finding
    dump: CoreDump
    compile: Compile | None  # whose binary the dump holds; None if no such compile is recorded
    job: str | None  # whose report has the finding; None if nothing was stored
    already_here: bool
