"""Kernels whose figures are known. `python -m tests.support.kernels.figures NAME...` launches them.

Each line that a test asks about ends with a comment that names it.
"""

import sys
from pathlib import Path

import triton
import triton.language as tl

from tests.support.kernels.tensors import Tensor


@triton.jit
def matmul(A, B, C, K, lda, ldb, SIDE: tl.constexpr, DEPTH: tl.constexpr, PRECISION: tl.constexpr):
    side, depth = tl.arange(0, SIDE), tl.arange(0, DEPTH)
    a, b = A + side[:, None] * lda + depth[None, :], B + depth[:, None] * ldb + side[None, :]
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for _ in range(0, K, DEPTH):  # matmul's loop
        total = tl.dot(tl.load(a), tl.load(b), total, input_precision=PRECISION)  # matmul's dot
        a, b = a + DEPTH, b + DEPTH * ldb
    tl.store(C + side[:, None] * ldb + side[None, :], total.to(C.dtype.element_ty))


@triton.jit
def fetch(pointers, inside):
    return tl.load(pointers, inside)  # fetch


@triton.jit
def mixed(Wide, Strided, Shifted, Index, Table, Ahead, Sums, n, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = fetch(Wide + i, i < n)  # wide
    total += fetch(Strided + i * stride, i < n)  # strided
    total += tl.load(Shifted + i + 1) + tl.load(Table + tl.load(Index + i))
    for step in tl.range(0, n, BLOCK, num_stages=4):
        total += tl.load(Ahead + step + i)
    tl.atomic_add(Sums + i, total)


@triton.jit
def transposes(X, Y, n, SIDE: tl.constexpr):
    side, done = tl.arange(0, SIDE), 0
    while done < n:
        tile = tl.load(X + done * SIDE * SIDE + side[:, None] * SIDE + side[None, :])
        tl.store(Y + done * SIDE * SIDE + side[:, None] + side[None, :] * SIDE, tile)  # transposed store
        done += 1


@triton.jit
def descriptors(A, B, C, K, SIDE: tl.constexpr, SPECIALIZE: tl.constexpr):
    a = tl.make_tensor_descriptor(A, [K, K], [K, 1], [SIDE, 64])
    b = tl.make_tensor_descriptor(B, [K, K], [K, 1], [64, SIDE])
    c = tl.make_tensor_descriptor(C, [K, K], [K, 1], [SIDE, SIDE])
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for k in tl.range(0, K, 64, warp_specialize=SPECIALIZE):
        left = a.load([tl.program_id(0) * SIDE, k])
        right = b.load([k, tl.program_id(1) * SIDE])
        total = tl.dot(left, right, total)
    c.store([tl.program_id(0) * SIDE, tl.program_id(1) * SIDE], total.to(tl.float16))


def line_of(comment):
    lines = Path(__file__).read_text().split("\n")
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"  # {comment}"))


_HALVES, _FLOATS, _INDICES = Tensor(256, 256, dtype="float16"), Tensor(4096), Tensor(4096, dtype="int32")
LAUNCHES = {
    "matmul": lambda: matmul[(1,)](*[_HALVES] * 3, 256, 256, 256, 64, 32, None, num_stages=3),
    "odd_pitch": lambda: matmul[(1,)](*[_HALVES] * 3, 256, 257, 256, 64, 32, None, num_stages=3),
    "ieee": lambda: matmul[(1,)](*[_FLOATS] * 3, 256, 256, 256, 16, 16, "ieee", num_stages=1),
    "mixed": lambda: mixed[(1,)](*[_FLOATS] * 3, _INDICES, *[_FLOATS] * 3, 4096, 48, 1024),
    "transposes": lambda: transposes[(1,)](_HALVES, _HALVES, 16, 64),
    "descriptors": lambda: descriptors[(1,)](*[_HALVES] * 3, 256, 64, False, num_stages=3),
    "specialized": lambda: descriptors[(1,)](*[_HALVES] * 3, 256, 128, True, num_stages=3),
}

if __name__ == "__main__":
    triton.set_allocator(lambda *_: _FLOATS)
    for name in sys.argv[1:]:
        LAUNCHES[name]()
