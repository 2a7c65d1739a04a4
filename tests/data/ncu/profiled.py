"""The kernels behind the profiles in this folder, which Nsight Compute took on an H200 with Triton 3.6.

ncu --set full --clock-control none -k regex:normalize -o report python profiled.py launch
ncu --import report.ncu-rep --page source --csv
"""

import sys

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

ROWS, WIDTH = 1 << 18, 256


@triton.jit
def normalize(source, result, WIDTH: tl.constexpr):
    at = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)
    row = tl.load(source + at)
    tl.store(result + at, row / tl.sum(row, 0))


def build(width=WIDTH):
    signature = {"source": "*fp32", "result": "*fp32", "WIDTH": "constexpr"}
    aligned = {(index,): [["tt.divisibility", 16]] for index in (0, 1)}
    source = ASTSource(normalize, signature, {"WIDTH": width}, aligned)
    return triton.compile(source, target=GPUTarget("cuda", 90, 32))


if __name__ == "__main__":
    kernels = [build(), build(4 * WIDTH)]
    if sys.argv[1:] == ["launch"]:
        import torch

        values = torch.rand(ROWS, WIDTH, device="cuda")
        for kernel, rows in ((kernels[0], ROWS), (kernels[1], ROWS // 4), (kernels[0], ROWS)):
            kernel[rows, 1, 1](values, torch.empty_like(values), WIDTH)
        torch.cuda.synchronize()
