"""Kernels that go wrong, each in its own way. `python -m tests.support.troubles NAME...` compiles them in turn."""

import contextlib
import os
import sys

import triton
import triton.language as tl

from tests.support import kernels
from tests.support.kernels import Tensor
from triton_trace import nogpu

BIAS = 0.25


@triton.jit
def shifted(values):
    return values + BIAS  # reads a plain global


@triton.jit
def plain_global(data):
    tl.store(data, shifted(tl.load(data)))


def undecorated(values):
    return values


@triton.jit
def plain_callee(data):
    tl.store(data, undecorated(1))


@triton.jit
def odd_range(data, WIDTH: tl.constexpr):
    lanes = tl.arange(0, WIDTH)  # no power of two
    tl.store(data + lanes, lanes)


@triton.jit
def split_warps(left, right, out, depth):
    rows, steps = tl.arange(0, 128), tl.arange(0, 64)
    total = tl.zeros((128, 128), dtype=tl.float32)
    for start in tl.range(0, depth, 64, warp_specialize=True):
        x = tl.load(left + rows[:, None] * depth + (start + steps)[None, :])
        y = tl.load(right + (start + steps)[:, None] * 128 + rows[None, :])
        total = tl.dot(x, y, total)
    tl.store(out + rows[:, None] * 128 + rows[None, :], total)


@triton.jit
def assembled(data, TEXT: tl.constexpr, CONSTRAINTS: tl.constexpr):
    places = data + tl.arange(0, 64)
    result = tl.inline_asm_elementwise(TEXT, CONSTRAINTS, [tl.load(places)], dtype=tl.float32, is_pure=True, pack=1)
    tl.store(places, result)


@triton.jit
def unrolled(data, STEPS: tl.constexpr):
    places = data + tl.arange(0, 128)
    carried = tl.load(places)
    for step in tl.static_range(1, STEPS):
        carried = carried + tl.load(places + step * 128)
        tl.store(places + step * 128, carried)


def on(target):
    nogpu.install(target)
    for kernel in (kernels.add, kernels.gemm, assembled):
        kernel.device_caches.clear()  # it remembers the target of device 0


def asm(text, constraints, target="cuda:90"):
    on(target)
    assembled[(1,)](Tensor(), text, constraints)


def too_large(target, **meta):
    on(target)
    kernels.launch("gemm", **meta)


def signalled(number):
    """Dies in the middle of the ttgir stage, for a reason that is not in the kernel."""
    from triton.backends.nvidia.compiler import CUDABackend

    CUDABackend.make_ttgir = staticmethod(lambda *arguments: os.kill(os.getpid(), number))
    kernels.launch("add")


HALVES = Tensor(dtype="float16")
TROUBLES = {
    "plain_global": lambda: plain_global[(1,)](Tensor()),
    "plain_callee": lambda: plain_callee[(1,)](Tensor()),
    "odd_range": lambda: odd_range[(1,)](Tensor(), 100),
    "failed_pass": lambda: split_warps[(1,)](HALVES, HALVES, Tensor(), 256),
    "ptxas": lambda: asm("sqrt.nonsense.f32 $0, $1;", "=r,r"),
    "amd_assembler": lambda: asm("v_nonsense_f32 $0, $1", "=v,v", "hip:gfx942"),
    "printed_error": lambda: asm("sin.approx.f32 $0, $1;", "=v,v"),
    "bad_option": lambda: kernels.launch("add", num_warps=3),
    "unknown_option": lambda: kernels.launch("add", num_wraps=4),
    "shared_memory": lambda: too_large("cuda:86", BLOCK_M=128, BLOCK_N=128, BLOCK_K=64, num_warps=8, num_stages=5),
    "amd_shared_memory": lambda: too_large("hip:gfx942", BLOCK_M=64, BLOCK_N=64, BLOCK_K=128, num_stages=4),
    "abort": lambda: asm("add.f32 $0, $1, $2;", "=r,r,r"),
    "segfault": lambda: signalled(11),
    "kill": lambda: signalled(9),
}


def line_of(remark):
    with open(__file__) as file:
        return next(number for number, line in enumerate(file, 1) if line.rstrip().endswith(f"# {remark}"))


@contextlib.contextmanager
def printing_errors(name):
    try:
        yield
    except Exception as error:
        while error is not None:
            print(f"{name}: {type(error).__name__}: {error}", flush=True)
            error = error.__cause__


if __name__ == "__main__":
    for name in sys.argv[1:]:
        on("cuda:90")
        with printing_errors(name):
            TROUBLES[name]()
