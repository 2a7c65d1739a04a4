"""Kernels in which 32-bit arithmetic wraps, or seems to, and no access can be shown to go astray."""

import triton
import triton.language as tl


@triton.jit
def masked_lanes(x, n, stride):
    lane = tl.arange(0, 1024)
    tl.store(x + tl.program_id(0) + lane * stride, 0, mask=lane < n)


@triton.jit
def masked_rows(x, n, stride):
    row = tl.program_id(0) * 64 + tl.arange(0, 64)
    tl.store(x + row[:, None] * stride + tl.arange(0, 64)[None, :], 0, mask=(row < n)[:, None])


@triton.jit
def transposed_mask(x, n, stride):
    lane = tl.arange(0, 64)
    at = lane[:, None] * stride + lane[None, :]
    tl.store(x + tl.trans(at), 0, mask=(lane < n)[None, :])


@triton.jit
def replaced_lanes(x, n, stride):
    lane = tl.arange(0, 1024)
    tl.store(x + tl.program_id(0) + tl.where(lane < n, lane * stride, 0), 0)


@triton.jit
def early_return(x, n, stride):
    row = tl.program_id(0)
    start = row * stride
    if row >= n:
        return
    tl.store(x + start, 0)


@triton.jit
def _store_below(x, row, n, stride):
    if row >= n:
        return
    tl.store(x + row * stride, 0)


@triton.jit
def early_return_in_callee(x, n, stride):
    _store_below(x, tl.program_id(0), n, stride)
    for row in range(tl.program_id(0), 2 * n):
        _store_below(x, row, n, stride)


@triton.jit
def branch(x, n, stride):
    row = tl.program_id(0)
    if row >= n:
        tl.store(x + row.to(tl.int64) * stride, 1)
    else:
        tl.store(x + row * stride, 0)


@triton.jit
def loop_bound(x, n, stride):
    for row in range(tl.program_id(0), n, 132):
        tl.store(x + row * stride, 0)


@triton.jit
def while_bound(x, n, stride):
    row = tl.program_id(0)
    while row < n:
        tl.store(x + row * stride, 0)
        row += 132


@triton.jit
def last_increment(x, n, stride):
    at = 0
    for _ in range(n):
        tl.store(x + at, 0)
        at += stride


@triton.jit
def pointer_increments(x, n, stride):
    for _ in range(100 * n):
        tl.store(x, 0)
        x += stride


@triton.jit
def ring_buffer(x, n, stride):
    at = 0
    for _ in range(100 * n):
        tl.store(x + at, 0)
        at = tl.where(at > 8 * stride, 0, at + stride)


@triton.jit
def cancelled(x, n, stride):
    row = tl.program_id(0)
    tl.store(x + (row * stride + n - (row - 1) * stride), 0)


@triton.jit
def hashes(x, n, stride):
    key = tl.program_id(0) * 64 + tl.arange(0, 64)
    mixed = key * 1664525 + 1013904223
    tl.store(x + (mixed & 1023), 0)
    tl.store(x + mixed.to(tl.uint32) % n.to(tl.uint32), 0)
    tl.store(x + ((key.to(tl.uint32) * 0x9E3779B1) >> 20), 0)
    tl.store(x + tl.abs(mixed) % n, 0)
    tl.store(x + (mixed % n + n) % n, 0)
    tl.store(x + tl.where(mixed % n < 0, mixed % n + n, mixed % n), 0)
    tl.store(x + mixed.to(tl.uint8), 0)
    tl.store(x + (mixed // 4194304 + 512), 0)
    tl.store(x + mixed.to(tl.uint32) // 4194304, 0)


@triton.jit
def philox(x, n, stride):
    counter = tl.program_id(0) * stride + tl.arange(0, 64)
    tl.store(x + tl.randint(n, counter).to(tl.uint32) % 1000, tl.rand(n, counter))


@triton.jit
def loaded_index(x, n, stride):
    row = tl.load(x + tl.program_id(0)).to(tl.int32)
    tl.store(x + row * stride, 0)
    tl.store(x + (tl.program_id(0) * stride - row), 0)


@triton.jit
def loaded_conditions(x, n, stride):
    row = tl.program_id(0)
    length = tl.load(x + row).to(tl.int32)
    tl.store(x + row * stride, 0, mask=length > 0)
    for i in range(length):
        tl.store(x + row * stride + i, 0)
    if length > 3:
        tl.store(x + row * stride, 1)
    if length < 3:
        tl.store(x + row * stride, 2)


@triton.jit
def no_address(x, n, stride):
    tl.store(x + tl.program_id(0), tl.program_id(0) * stride)


@triton.jit
def unsigned_fits(x, n, stride):
    tl.store(x + tl.program_id(0).to(tl.uint32) * stride.to(tl.uint32), 0)


@triton.jit
def separate_terms(x, n, stride):
    row = tl.program_id(0)
    tl.store(x + row // 2 * stride + (row - row // 2) * stride, 0)


@triton.jit
def beyond_descriptor(x, n, stride):
    row = tl.program_id(0)
    blocks = tl.make_tensor_descriptor(x + row * stride, [n, 64], [64, 1], [1, 64])
    blocks.store([row, 0], tl.zeros((1, 64), tl.float32))


@triton.jit
def ends_in_assembly(x, n, stride):
    row = tl.program_id(0)
    if row >= n:
        tl.inline_asm_elementwise("exit; // $0", "=r", [], tl.int32, is_pure=False, pack=1)
    tl.store(x + row * stride, 0)
