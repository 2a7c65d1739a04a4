"""Computes how many programs of a kernel fit on one of a GPU's processors, and what limits that.

NVIDIA's rules are those of `cuda_occupancy.h`. On AMD, LLVM has already worked out how many waves the registers allow.
"""

from typing import NamedTuple

from triton_trace_collector.model.explanation import Limit, Occupancy
from triton_trace_proto import backends
from triton_trace_proto.code.figures import CodeFigures
from triton_trace_proto.resources import Resources

_KIB = 1024
_PARTITIONS = 4  # of a processor, each with its own registers: NVIDIA's sub-partitions, AMD's SIMDs
_NVIDIA_REGISTERS = 65536
_NVIDIA_WARP_REGISTER_UNIT = 256
_TENSOR_MEMORY_COLUMNS = 512


class _Processor(NamedTuple):
    warps: int
    programs: int  # on AMD only for programs of several waves, each of which takes a barrier
    shared_bytes: int
    shared_unit: int  # a program's share is rounded up to this
    reserved_bytes: int = 0  # of shared memory, for each program


_CDNA = _Processor(32, 16, 64 * _KIB, 512)
_RDNA = _Processor(64, 32, 128 * _KIB, _KIB)
_PROCESSORS = {
    "cuda:70": _Processor(64, 32, 96 * _KIB, 256),
    "cuda:75": _Processor(32, 16, 64 * _KIB, 256),
    "cuda:80": _Processor(64, 32, 164 * _KIB, 128, _KIB),
    "cuda:86": _Processor(48, 16, 100 * _KIB, 128, _KIB),
    "cuda:87": _Processor(48, 16, 164 * _KIB, 128, _KIB),
    "cuda:89": _Processor(48, 24, 100 * _KIB, 128, _KIB),
    **dict.fromkeys(("cuda:90", "cuda:100", "cuda:103"), _Processor(64, 32, 228 * _KIB, 128, _KIB)),
    "cuda:110": _Processor(48, 24, 228 * _KIB, 128, _KIB),
    **dict.fromkeys(("cuda:120", "cuda:121"), _Processor(48, 24, 100 * _KIB, 128, _KIB)),
    "hip:gfx908": _CDNA._replace(warps=40),
    "hip:gfx90a": _CDNA,
    "hip:gfx942": _CDNA,
    "hip:gfx950": _CDNA._replace(shared_bytes=160 * _KIB, shared_unit=1280),
    **{f"hip:gfx{number}": _RDNA for number in (1030, 1100, 1101, 1102, 1103, 1150, 1151, 1200, 1201)},
}
_RDNA_PROGRAM_BYTES = 64 * _KIB  # one program gets at most one of the two compute units' shared memory


def occupancy(target: str | None, code: CodeFigures, used: Resources) -> Occupancy | None:
    """Return a kernel's occupancy, or None if the GPU, or a figure that could limit it, is not known."""
    processor, warps = _PROCESSORS.get(target or ""), code.num_warps
    is_nvidia = backends.of_target(target) is backends.CUDA
    per_partition = _nvidia_warps(used.registers) if is_nvidia else code.waves_per_simd
    if processor is None or not warps or per_partition is None or used.shared_bytes is None:
        return None
    limits: dict[Limit, int] = {"warps": processor.warps // warps}
    if is_nvidia or warps > 1:
        limits["programs"] = processor.programs
    if per_partition * _PARTITIONS < processor.warps:
        limits["registers"] = per_partition * _PARTITIONS // warps
    if processor is _RDNA and used.shared_bytes > _RDNA_PROGRAM_BYTES:
        limits["shared_memory"] = 0
    elif shared := _rounded_up(used.shared_bytes + processor.reserved_bytes, processor.shared_unit):
        limits["shared_memory"] = processor.shared_bytes // shared
    if code.tensor_memory_columns:
        limits["tensor_memory"] = _TENSOR_MEMORY_COLUMNS // code.tensor_memory_columns
    programs = min(limits.values())
    reached = [name for name, allowed in limits.items() if allowed == programs]
    return Occupancy(
        programs=programs,
        warps=programs * warps,
        max_warps=processor.warps,
        fraction=programs * warps / processor.warps,
        limited_by=["warps"] if "warps" in reached else reached,
        programs_by_limit=limits,
    )


def shared_limit(target: str | None) -> int | None:
    """Return the most shared memory that one program can have, or None if the GPU is not known."""
    processor = _PROCESSORS.get(target or "")
    if processor is _RDNA:
        return _RDNA_PROGRAM_BYTES
    return processor.shared_bytes - processor.reserved_bytes if processor else None


def _nvidia_warps(registers: int | None) -> int | None:
    """Return how many warps the registers of one sub-partition hold."""
    if not registers:
        return None
    return _NVIDIA_REGISTERS // _PARTITIONS // _rounded_up(registers * 32, _NVIDIA_WARP_REGISTER_UNIT)


def _rounded_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
