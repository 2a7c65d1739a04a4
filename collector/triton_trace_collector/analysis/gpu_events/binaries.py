"""Ties a core dump to the compile whose binary it holds, and to that compile's source."""

import contextlib
import functools
from collections.abc import Iterable

from triton_trace_collector.analysis.ir.sources import Sources
from triton_trace_collector.errors import NotFoundError
from triton_trace_collector.model.compiles import Compile, CompileDetail, stage_digest
from triton_trace_collector.model.reader import Reader
from triton_trace_proto.backends import CUDA
from triton_trace_proto.code_line import CodeLine
from triton_trace_proto.cuda.core_dump import CoreDump, is_cpp
from triton_trace_proto.cuda.cubin import Cubin
from triton_trace_proto.cuda.elf import FormatError
from triton_trace_proto.ir import locations
from triton_trace_proto.names import compiles as names


def may_be_named(kernel: str, symbol: str) -> bool:
    """Return whether a symbol in a core dump may be this Triton kernel's.

    `@triton.jit(repr=...)` gives a kernel another symbol, which in practice extends its name.
    """
    return kernel in symbol and not is_cpp(symbol)


class BinaryFinder:
    """Finds the compile whose cubin a core dump holds, by comparing fingerprints."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._fingerprint = functools.cache(self._read_fingerprint)

    def find(self, dump: CoreDump, candidates: Iterable[Compile]) -> Compile | None:
        """The first of the candidates that has the dump's binary."""
        for row in candidates if dump.binary else ():
            attributes = self._reader.attributes(row.id)
            stages, digests = attributes.get(names.IR_STAGES), attributes.get(names.IR_DIGESTS)
            if isinstance(stages, list) and isinstance(digests, list):
                cubins = (str(digest) for stage, digest in zip(stages, digests, strict=False) if stage == CUDA.binary)
                if dump.binary in map(self._fingerprint, cubins):
                    return row
        return None

    def _read_fingerprint(self, digest: str) -> str | None:
        with contextlib.suppress(NotFoundError, FormatError):
            return Cubin.from_bytes(self._reader.attachment(digest)).fingerprint()
        return None


def source_lines(reader: Reader, dump: CoreDump, culprit: CompileDetail | None) -> list[CodeLine]:
    """The dump's lines outside Triton's own library, innermost first, with their text where it was recorded."""
    frames = dump.frames
    if culprit and frames and (in_ptx := _frames_in_ptx(reader, culprit, dump.ptx_line)):
        # The cubin's line table can be off inside any inline assembly. The dump alone corrects only loads and atomics.
        frames = (in_ptx[0], *frames[1:])
    sources = Sources(reader, culprit.inputs.functions if culprit else [])
    lines = filter(None, (sources.line([frame]) for frame in frames if not locations.is_tritons_own(frame.file)))
    return list(lines) or [CodeLine(file=frame.file, line=frame.line) for frame in frames[:1]]


def _frames_in_ptx(reader: Reader, culprit: CompileDetail, line: int | None) -> locations.Frames:
    """Return the source lines that the compile's PTX gives for one of its lines."""
    digest = stage_digest(culprit, CUDA.assembly)
    with contextlib.suppress(NotFoundError):
        if digest and line:
            frames = locations.frames(CUDA.assembly, reader.attachment(digest).decode(errors="replace")).get(line, ())
            return frames if frames and frames[0].line else ()
    return ()
