"""Looks up a compile's SASS. Triton has no such stage: replay disassembles the cubin."""

import msgspec

from triton_trace_collector.analysis.ir import snapshots
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import CompileDetail
from triton_trace_collector.model.reader import HasAttachments, Reader, stage_output
from triton_trace_collector.model.texts import Version
from triton_trace_proto import backends
from triton_trace_proto.ir import lines, portable
from triton_trace_proto.recipe import ReplayResult


class NoSassError(NotFoundError):
    """A compile has no SASS. `why` gives the cause without naming the compile."""

    def __init__(self, detail: CompileDetail, why: str) -> None:
        super().__init__(f"{snapshots.label(detail)} has no SASS: {why}")
        self.why = why


def has_cubin(detail: CompileDetail) -> bool:
    return any(stage.ir and stage.name == backends.CUDA.binary for stage in detail.stages)


def sass_version(reader: Reader, detail: CompileDetail) -> Version:
    """Return the SASS of the job's own binary. Raises NoSassError."""
    if backends.of_target(detail.target) is backends.HIP:
        raise NoSassError(detail, f"it is for {detail.target}, whose machine code is the stage amdgcn")
    if not has_cubin(detail):
        raise NoSassError(detail, "it is still compiling" if detail.status == "running" else "it made no cubin")
    result = reader.replays([detail.recipe]).get(detail.recipe) if detail.recipe else None
    if result is None:
        state = "pending" if detail.recipe and detail.passes_state != "off" else "off"
        raise NoSassError(detail, _WITHOUT_REPLAY[state])
    found = operation_map(reader, result)
    if lines.SASS_ROLE not in result.extras:
        raise NoSassError(detail, "replay did not disassemble the cubin")
    own = binary_fingerprint(reader, detail)
    if own is None:
        raise NoSassError(detail, f"the store lacks the cubin ({snapshots.why_missing(detail)})")
    if found is None:
        raise NoSassError(detail, "replay's result was dropped, or has not arrived")
    if found.machine != own:
        raise NoSassError(detail, "replay's machine instructions could not be shown to equal the job's")
    return Version(compile_id=detail.id, stage=backends.SASS.name, digest=result.extras[lines.SASS_ROLE])


def why_no_sass(reader: Reader, detail: CompileDetail) -> str | None:
    """Say why a compile has no SASS. Return None if it has."""
    try:
        sass_version(reader, detail)
    except NoSassError as error:
        return error.why
    return None


_WITHOUT_REPLAY = {
    "pending": "replay is still pending; `triton-trace flush` or `triton-trace replay` finishes it",
    "off": "only replay makes it, and replay was off (TRITON_TRACE_PASSES=off)",
}


def stage_version(reader: Reader, detail: CompileDetail, stage: str) -> Version:
    """Return one stage's output, or the SASS. Raises NotFoundError if there is no such text."""
    return sass_version(reader, detail) if stage == backends.SASS.name else snapshots.stage_version(detail, stage)


def binary_fingerprint(reader: HasAttachments, detail: CompileDetail) -> str | None:
    """Hash the machine instructions of the compile's binary. Return None if the store does not have it."""
    binary = stage_output(reader, detail, *backends.BINARY_STAGES)
    return portable.machine_fingerprint(binary) if binary else None


def operation_map(reader: HasAttachments, result: ReplayResult | None) -> lines.OperationMap | None:
    """Return replay's map from instructions to TTGIR operations, or None if it is missing or unreadable."""
    if result is None or lines.MAP_ROLE not in result.extras:
        return None
    try:
        found = msgspec.json.decode(reader.attachment(result.extras[lines.MAP_ROLE]), type=lines.OperationMap)
    except (NotFoundError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    return found if found.format == lines.OperationMap().format else None
