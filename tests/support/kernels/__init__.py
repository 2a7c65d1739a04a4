"""A small corpus of ordinary kernels, which compile and launch with neither a GPU nor torch.

compile_ahead("gemm", "hip:gfx942")       # triton.compile; needs no driver
nogpu.install("cuda:90"); launch("add")   # the JIT path
"""

from tests.support.kernels.corpus import NAMES, TARGETS, Case, case, compile_ahead, launch
from tests.support.kernels.sources import add, attention, gemm, softmax
from tests.support.kernels.tensors import Tensor

__all__ = [
    "NAMES",
    "TARGETS",
    "Case",
    "Tensor",
    "add",
    "attention",
    "case",
    "compile_ahead",
    "gemm",
    "launch",
    "softmax",
]
