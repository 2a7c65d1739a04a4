"""All that `compare` needs of a job, without its IR. A baseline file is such a summary."""

import msgspec

from triton_trace_collector.model.compiles import CodeLine, Error, Inputs, Status
from triton_trace_collector.model.launches import Reading
from triton_trace_proto.code.figures import CodeFigures


class Code(msgspec.Struct, kw_only=True):
    """What identifies and describes a compile's code. Its fingerprints ignore names, lines and folders."""

    assembly: str | None = None  # the fingerprint of its PTX or AMDGCN
    # The fingerprint of its TTGIR, only if it has a device assertion, whose file and line become part of the code.
    ttgir: str | None = None
    sass: str | None = None  # the fingerprint of its SASS, once replay has made it
    figures: CodeFigures
    lines: list[CodeLine] = []  # the Python lines that the figures name

    def line_texts(self) -> dict[tuple[str | None, int | None], str | None]:
        """Return the text of each of those lines, by file and line."""
        return {(each.file, each.line): each.text for each in self.lines}


class Observed(msgspec.Struct, kw_only=True):
    """What is known of a variant in one run only, and so is not written to a baseline file."""

    compile_id: str
    compile_ms: float | None = None
    gpu_median_us: float | None = None
    gpu_reading: Reading | None = None
    error: Error | None = None


class VariantSummary(msgspec.Struct, kw_only=True):
    """One variant of a kernel, with its inputs, resources and code."""

    kernel: str
    target: str | None
    triton_version: str | None
    frontend: str | None
    status: Status
    rejected: bool = False
    refused: bool = False  # it failed before Triton had a cache key for it, so its options are as they were given
    stale: bool = False  # only an earlier run of the job compiled it
    pending: bool = False  # its replay had not finished
    registers: int | None = None
    spill_store_bytes: int | None = None
    shared_bytes: int | None = None
    inputs: Inputs
    code: Code | None = None
    observed: Observed | None = None


class JobSummary(msgspec.Struct, kw_only=True):
    """The variants of a job, in an order that does not depend on the run."""

    job: str
    variants: list[VariantSummary]
