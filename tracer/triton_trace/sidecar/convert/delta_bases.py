"""Chooses what a stage's output is sent as a delta against: something that every rank has in common."""

import re
from collections.abc import Sequence

from triton_trace_proto.backends import CUDA, MLIR_STAGES
from triton_trace_proto.ir import portable

# In these, the paths decide lengths and offsets all over, which a base without them would leave to the delta.
_BLANKED_STAGES = {*MLIR_STAGES, CUDA.assembly, CUDA.binary} - {"source"}
# In DWARF's file table, the name and the folder's index, then the time of the source file, which ptxas looks up.
_MODIFIED_AT = re.compile(rb"(\.py\0[\0-\x7f])[\x80-\xff]{4}[\0-\x7f]")


def base_of(stage: str, content: bytes, paths: Sequence[str]) -> bytes:
    """Return the delta base of a stage's output: the output with its folder names blanked, or its portable form."""
    if stage not in _BLANKED_STAGES or any("\\" in path for path in paths):  # each stage spells escapes its own way
        return portable.portable(stage, content, paths)
    for path in sorted(paths, key=len, reverse=True):
        folder = path.encode()
        blank = folder[:1] + b"_" * (len(folder) - 1)
        content = content.replace(folder, blank)
        if stage == CUDA.assembly:  # DWARF spells it a byte a line, with a comment after the first
            content = content.replace(_as_ptx_data(folder[1:]), _as_ptx_data(blank[1:]))
    return _MODIFIED_AT.sub(rb"\1\0\0\0\0\0", content) if stage == CUDA.binary else content


def _as_ptx_data(text: bytes) -> bytes:
    return b"".join(b".b8 %d\n" % byte for byte in text)
