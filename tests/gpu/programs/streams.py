"""Kernels of known occupancy and traffic, with the driver's occupancy and torch.profiler's times for each."""

import ctypes
import statistics

import torch
import triton
import triton.language as tl
from shared import profiled, report

import triton_trace

N = 1 << 26


@triton.jit
def whole(X, Y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(Y + i, tl.load(X + i, i < n) * 2, i < n)


@triton.jit
def part(X, Y, n):
    i = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(Y + i, tl.load(X + i, i < n), i < n)


@triton.jit
def matmul(A, B, C, K, SIDE: tl.constexpr):
    side, depth = tl.arange(0, SIDE), tl.arange(0, 64)
    total = tl.zeros((SIDE, SIDE), tl.float32)
    for k in range(0, K, 64):
        left, right = (
            tl.load(A + side[:, None] * K + k + depth[None, :]),
            tl.load(B + (k + depth[:, None]) * K + side[None, :]),
        )
        total = tl.dot(left, right, total)
    tl.store(C + side[:, None] * K + side[None, :], total.to(tl.float16))


def programs_per_sm(kernel):
    count, threads = ctypes.c_int(), kernel.metadata.num_warps * 32
    ask = ctypes.CDLL("libcuda.so.1").cuOccupancyMaxActiveBlocksPerMultiprocessor
    assert not ask(
        ctypes.byref(count), ctypes.c_void_p(kernel.function), threads, ctypes.c_size_t(kernel.metadata.shared)
    )
    return count.value


x, y = torch.ones(N, device="cuda"), torch.empty(N, device="cuda")
a, b, c = torch.zeros(3, 1024, 1024, dtype=torch.float16, device="cuda")
triton_trace.enable()
kernels = [part[(N // 2048,)](x, y, N // 2, num_warps=warps) for warps in (1, 2, 32)]
kernels += [
    matmul[(1,)](a, b, c, 1024, side, num_warps=warps, num_stages=stages)
    for side, warps, stages in ((32, 1, 2), (64, 4, 1), (64, 4, 4), (128, 4, 2), (128, 8, 5), (128, 16, 3))
]
kernels += [whole[(N // 2048,)](x, y, N, 2048) for _ in range(8)][:1]
torch.cuda.synchronize()
triton_trace.disable()
with profiled() as times:
    for _ in range(8):
        whole[(N // 2048,)](x, y, N, 2048)
report(
    programs={kernel.hash: programs_per_sm(kernel) for kernel in kernels},
    gb_per_second=8 * N / statistics.median(times["whole"]) / 1e3,
    peak=triton.testing.get_dram_gbps(),
)
