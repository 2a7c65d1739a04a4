"""Kernels with a 32-bit offset that wraps, on the line marked `wraps`. With INDEX=tl.int64 each is its cured twin."""

import triton
import triton.language as tl


@triton.jit
def rows(x, stride, INDEX: tl.constexpr):
    row = tl.program_id(0).to(INDEX)
    start = row * stride  # wraps
    tl.store(x + start + tl.arange(0, 1024), 0)


@triton.jit
def elementwise(x, n, INDEX: tl.constexpr):
    at = tl.program_id(0).to(INDEX) * 1024 + tl.arange(0, 1024)  # wraps
    tl.store(x + at, 0, mask=at < n)


@triton.jit
def cast_too_late(x, stride, INDEX: tl.constexpr):
    start = (tl.program_id(0).to(INDEX) * stride).to(tl.int64)  # wraps
    tl.store(x + start, 0)


@triton.jit
def narrowed(x, stride, INDEX: tl.constexpr):
    start = tl.program_id(0).to(tl.int64) * stride
    if tl.int32 == INDEX:
        start = start.to(tl.int32)  # wraps
    tl.store(x + start, 0)


@triton.jit
def heads(k, T, H: tl.constexpr, K: tl.constexpr, INDEX: tl.constexpr):
    i_t, i_bh = tl.program_id(0), tl.program_id(1)
    i_b, i_h = i_bh // H, i_bh % H
    bos = i_b.to(INDEX) * T
    k += (bos * H + i_h) * K  # wraps
    o_t = i_t * 64 + tl.arange(0, 64)
    tl.store(k + o_t[:, None] * (H * K) + tl.arange(0, K)[None, :], 0, mask=o_t[:, None] < T)


@triton.jit
def block_pointer(k, out, T, H: tl.constexpr, K: tl.constexpr, INDEX: tl.constexpr):
    i_t, i_bh = tl.program_id(0), tl.program_id(1)
    bos = (i_bh // H).to(INDEX) * T
    base = k + (bos * H + i_bh % H) * K  # wraps
    block = tl.make_block_ptr(base, (T, K), (H * K, 1), (i_t * 64, 0), (64, 32), (1, 0))
    total = tl.zeros((64, 32), tl.float32)
    for _ in range(K // 32):
        total += tl.load(block, boundary_check=(0, 1))
        block = tl.advance(block, (0, 32))
    tl.store(out, tl.sum(total))


@triton.jit
def descriptor(k, out, T, K: tl.constexpr, INDEX: tl.constexpr):
    base = k + tl.program_id(1).to(INDEX) * T * K  # wraps
    blocks = tl.make_tensor_descriptor(base, [T, K], [K, 1], [64, K])
    tl.store(out, tl.sum(blocks.load([tl.program_id(0) * 64, 0])))


@triton.jit
def after_host_descriptor(blocks, flag, out, strides, INDEX: tl.constexpr):
    total = tl.sum(blocks.load([0, 0]))
    if flag:
        tl.store(out + tl.program_id(0).to(INDEX) * strides[1] + strides[0], total)  # wraps


@triton.jit
def three_axes(x, stride_b, stride_t, INDEX: tl.constexpr):
    i_d, i_t, i_b = tl.program_id(0), tl.program_id(1), tl.program_id(2).to(INDEX)
    tl.store(x + (i_b * stride_b + i_t * stride_t + i_d * 64 + tl.arange(0, 64)), 0)  # wraps


@triton.jit
def strided_lanes(x, T, stride, INDEX: tl.constexpr):
    o_t = tl.program_id(0).to(INDEX) * 64 + tl.arange(0, 64)
    at = tl.arange(0, 16)[:, None] + o_t[None, :] * stride  # wraps
    tl.store(x + tl.trans(at), 0, mask=o_t[:, None] < T)


@triton.jit
def reshaped(x, stride, INDEX: tl.constexpr):
    at = tl.arange(0, 8).to(INDEX)[:, None] * stride + tl.arange(0, 4)[None, :]  # wraps
    even, odd = tl.split(tl.reshape(at, (16, 2)))
    tl.store(x + tl.join(odd, even), 0)


@triton.jit
def persistent(x, n_rows, stride, INDEX: tl.constexpr):
    for row in range(tl.program_id(0), n_rows, tl.num_programs(0)):
        tl.store(x + tl.cast(row, INDEX) * stride, 0)  # wraps


@triton.jit
def backwards(x, n_rows, stride, INDEX: tl.constexpr):
    for row in range(n_rows - 1, -1, -1):
        tl.store(x + tl.cast(row, INDEX) * stride, 0)  # wraps


@triton.jit
def through_floats(x, n, stride, INDEX: tl.constexpr):
    first = tl.floor(tl.program_id(0) / 4).to(INDEX)
    for row in range(first, tl.ceil(n / 64).to(tl.int32)):
        tl.store(x + row * stride, 0)  # wraps


@triton.jit
def carried_offset(x, n, stride, INDEX: tl.constexpr):
    at = tl.arange(0, 64).to(INDEX)
    for _ in range(n):
        tl.store(x + at, 0)
        at += stride  # wraps


@triton.jit
def carried_through_two_loops(x, n, stride, INDEX: tl.constexpr):
    at = tl.program_id(0).to(INDEX)
    for _ in range(n):
        for _j in range(n):
            tl.store(x + at, 0)
            at = at + stride  # wraps


@triton.jit
def carried_pointer(x, n, stride, INDEX: tl.constexpr):
    pointers = x + tl.arange(0, 64)
    for _ in range(n):
        tl.store(pointers, 0)
        pointers += 64 * stride.to(INDEX)  # wraps


@triton.jit
def while_loop(x, n_rows, stride, INDEX: tl.constexpr):
    row = tl.program_id(0)
    while row <= n_rows - 1:
        tl.atomic_add(x + row.to(INDEX) * stride, 1)  # wraps
        row += tl.num_programs(0)


@triton.jit
def _row_of(x, row, stride):
    return x + row * stride  # wraps in inlined_callee


@triton.jit
def inlined_callee(x, stride, INDEX: tl.constexpr):
    tl.store(_row_of(x, tl.program_id(0).to(INDEX), stride), 0)


@triton.jit(noinline=True)
def _clear(x, row, stride, first):
    if row < first:
        return
    tl.store(x + row * stride, 0)  # wraps in called_callee


@triton.jit
def called_callee(x, stride, first, INDEX: tl.constexpr):
    _clear(x, tl.program_id(0).to(INDEX), stride, first)


@triton.jit
def some_programs(x, stride, INDEX: tl.constexpr):
    row = tl.program_id(0).to(INDEX)
    if row % 1000 == 7:
        tl.store(x + row * stride, 0)  # wraps


@triton.jit
def either_way(logits, labels, stride, INDEX: tl.constexpr):
    row = tl.program_id(0).to(INDEX)
    logits += row * stride  # wraps
    label = tl.load(labels + row)
    if label == -100:
        tl.store(logits + tl.arange(0, 64), 0)
        return
    tl.store(logits + label, 1)


@triton.jit
def unsigned(x, stride, INDEX: tl.constexpr):
    row = tl.program_id(0).to(tl.uint32 if tl.int32 == INDEX else INDEX)
    tl.store(x + row * stride.to(tl.uint32), 0)  # wraps


@triton.jit
def packed(x, stride, INDEX: tl.constexpr):
    tl.store(x + tl.program_id(0).to(INDEX) * stride // 2, 0)  # wraps


@triton.jit
def shifted(x, INDEX: tl.constexpr):
    tl.store(x + (tl.program_id(0).to(INDEX) << 17), 0)  # wraps


@triton.jit
def several(x, y, z, stride, other, INDEX: tl.constexpr):
    row, column = tl.program_id(0).to(INDEX), tl.program_id(1).to(INDEX)
    tl.store(y + (row * other + column * stride * 100), 0)
    tl.store(x + row * stride, 0)  # wraps
    tl.store(z + row * stride, 0)


@triton.jit
def repeated(x, y, stride, INDEX: tl.constexpr):
    row = tl.program_id(0).to(INDEX)
    value = tl.load(
        x  # a sum over several lines
        + row * stride  # wraps
        + tl.arange(0, 64)
    )
    tl.store(y + row * stride + tl.arange(0, 64), value)
