"""Reads from a kernel's binary the figures that a real driver reports when it loads it."""

import struct
from collections.abc import Iterator

from triton_trace_proto.cuda.elf import read_sections

_NV_SIZED_FORMAT = 4
_NV_MIN_STACK_SIZE = 0x12
_NV_REGISTER_COUNT = 0x2F
_MSGPACK_INTEGER_BYTES = {0xCC: 1, 0xCD: 2, 0xCE: 4}


def registers_and_spills(backend: str, binary: bytes) -> tuple[int | None, int | None]:
    """Registers per thread, and local memory in 4-byte words (Triton's `n_spills`). None where the binary is silent."""
    if backend == "cuda":
        attributes = dict(_cubin_attributes(binary))
        registers, local_bytes = attributes.get(_NV_REGISTER_COUNT), attributes.get(_NV_MIN_STACK_SIZE)
    else:
        registers = _hsaco_number(binary, b".vgpr_count")
        local_bytes = _hsaco_number(binary, b".private_segment_fixed_size")
    return registers, None if local_bytes is None else local_bytes // 4


def _cubin_attributes(cubin: bytes) -> Iterator[tuple[int, int]]:
    """The (symbol, value) attributes of the `.nv.info` sections, without the symbol: a cubin has one kernel."""
    for name, content in read_sections(cubin):
        at = 0
        while name.startswith(".nv.info") and at < len(content):
            layout, attribute, length = struct.unpack_from("<BBH", content, at)
            at += 4
            if layout == _NV_SIZED_FORMAT:
                if length == 8:
                    yield attribute, struct.unpack_from("<I", content, at + 4)[0]
                at += length


def _hsaco_number(hsaco: bytes, key: bytes) -> int | None:
    """Returns the integer under `key` in an hsaco's metadata, which is a MessagePack map."""
    at = hsaco.find(bytes([0xA0 + len(key)]) + key)
    if at < 0:
        return None
    at += 1 + len(key)
    if hsaco[at] < 0x80:
        return hsaco[at]
    width = _MSGPACK_INTEGER_BYTES.get(hsaco[at])
    return int.from_bytes(hsaco[at + 1 : at + 1 + width], "big") if width else None
