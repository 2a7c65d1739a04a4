"""Classifies PTX and AMDGCN opcodes, and reads from them how many bytes a memory instruction moves for one thread."""

import functools
import re

from triton_trace_proto.backends import CUDA, HIP
from triton_trace_proto.code.figures import InstructionClass as Class

# The first pattern that matches at the start of an opcode gives its class.
_PATTERNS = {
    CUDA.assembly: (
        (Class.WAIT, r"cp\.async.*\.wait_|wgmma\.wait|tcgen05\.wait|mbarrier\.(try|test)_wait|griddepcontrol\.wait"),
        (Class.FENCE, r"fence|membar|wgmma\.fence|tcgen05\.fence|tensormap\.cp_fence"),
        (Class.BARRIER, r"bar\.|barrier|mbarrier|cp\.async\.mbarrier"),
        (Class.TMA, r"cp\.(reduce\.)?async\.bulk(?!\.commit|\.prefetch).*\.global"),
        (Class.ASYNC_COPY, r"cp\.async\.c[ag]\."),
        (Class.TENSOR_CORE, r"mma\.|wgmma\.mma|tcgen05\.mma|wmma\.mma"),
        (Class.TENSOR_MEMORY, r"tcgen05\.(ld|st|cp)\."),
        (Class.SHARED_LOAD, r"ldmatrix|ld\..*shared"),
        (Class.SHARED_STORE, r"stmatrix|(st|atom|red)\..*shared"),
        (Class.LOCAL_MEMORY, r"(ld|st)\..*local"),
        (Class.GLOBAL_LOAD, r"ldu?\..*global"),
        (Class.GLOBAL_STORE, r"st\..*global"),
        (Class.ATOMIC, r"atom\.|red\."),
        (Class.SHUFFLE, r"shfl|redux|vote|match|movmatrix"),
        (Class.BRANCH, r"bra|brx|call|ret|exit|trap"),
        (Class.SPECIAL_FUNCTION, r"(ex2|lg2|sin|cos|tanh|r?sqrt|rcp|div|rem)\."),
        (Class.CONVERT, r"cvt\."),
        (Class.MOVE, r"mov|cvta|prmt|selp|(ld|st)\.param"),
        (Class.FLOAT, r"(add|sub|mul|fma|mad|neg|abs|min|max|setp?|copysign|testp)\b.*\.b?f(16|32|64)"),
        (Class.INTEGER, r"(addc?|subc?|mul|mad|neg|abs|min|max|setp?|and|x?or|not|sh[lrf]|bf[ei]|lop3|popc|clz|dp)"),
    ),
    HIP.assembly: (
        (Class.WAIT, r"s_wait"),
        (Class.FENCE, r"(buffer|global)_(wb|inv|gl\d_inv)"),
        (Class.BARRIER, r"s_barrier"),
        (Class.TMA, r"tensor_(load|store)"),
        (Class.ASYNC_COPY, r"(buffer|global|cluster)_(load|store)\w*_lds"),
        (Class.TENSOR_CORE, r"v_(mfma|smfmac|wmma|swmmac)"),
        (Class.SHUFFLE, r"ds_(b?permute|swizzle)|v_permlane|v_(read|write)(first)?lane|\w+_dpp"),
        (Class.SHARED_LOAD, r"ds_(read|load)"),
        (Class.SHARED_STORE, r"ds_"),
        (Class.LOCAL_MEMORY, r"scratch_"),
        (Class.GLOBAL_LOAD, r"(buffer|global|flat)_load"),
        (Class.GLOBAL_STORE, r"(buffer|global|flat)_store"),
        (Class.ATOMIC, r"(buffer|global|flat)_atomic"),
        (Class.BRANCH, r"s_(c?branch|endpgm|setpc|swappc|trap)"),
        (Class.SPECIAL_FUNCTION, r"v_(exp|log|sin|cos|tanh|sqrt|rsq|rcp|div)_"),
        (Class.CONVERT, r"[sv]_cvt"),
        (Class.MOVE, r"[sv]_(pk_|dual_)?(mov|accvgpr|perm_|cndmask|cselect|pack)"),
        (Class.FLOAT, r"[sv]_\w*_b?f(16|32|64)"),
        (Class.INTEGER, r"[sv]_\w*_[biu](16|24|32|64)"),
    ),
}
_CLASSES = {stage: [(name, re.compile(pattern)) for name, pattern in rows] for stage, rows in _PATTERNS.items()}
_PTX_VECTOR = re.compile(r"\.v(\d{1,2})\b")
_PTX_TYPE = re.compile(r"\.(?:[bsuf]|bf)(\d{1,3})(x2)?\b")
_PTX_COPY_SIZE = re.compile(r"\],\s*(0x[0-9a-f]{1,2}|[1-9]\d?)\b")
_AMD_BITS = re.compile(r"_(?:[biuf]|bf)(8|16|32|64|96|128)(?:_|$)")
_AMD_WORDS = re.compile(r"(?:dword|_)x(\d)")


@functools.lru_cache(maxsize=4096)
def classify(stage: str, opcode: str) -> Class:
    return next((name for name, pattern in _CLASSES[stage] if pattern.match(opcode)), Class.OTHER)


def width_bytes(stage: str, opcode: str, operands: str) -> int | None:
    """Return how many bytes a load, store, atomic or asynchronous copy moves for one thread."""
    if stage == HIP.assembly:
        return _amd_width(opcode)
    if opcode.startswith("cp."):
        return int(size[1], 0) if (size := _PTX_COPY_SIZE.search(operands)) else None
    vector, element = _PTX_VECTOR.search(opcode), _PTX_TYPE.search(opcode)
    return int(element[1]) // 8 * (2 if element[2] else 1) * (int(vector[1]) if vector else 1) if element else None


def _amd_width(opcode: str) -> int | None:
    if bits := _AMD_BITS.search(opcode):
        return int(bits[1]) // 8 * (2 if "_pk_" in opcode else 1)
    if words := _AMD_WORDS.search(opcode):
        return 4 * int(words[1])
    sizes = (("byte", 1), ("short", 2), ("dword", 4), ("atomic", 4))
    return next((size for word, size in sizes if word in opcode), None)
