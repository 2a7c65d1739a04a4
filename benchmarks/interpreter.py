"""What tracing costs a launch in Triton's interpreter: CPU time, traced against untraced, interleaved."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import torch

import triton_trace
from tests.support import kernels


def launchers():
    x, half = torch.rand(64, 512), torch.rand(256, 256).half()
    out, half_out = torch.empty_like(x), torch.empty_like(half)
    tile = {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 32}
    return {
        "add, 1 program": lambda: kernels.add[(1,)](x, x, out, 256, BLOCK=256),
        "add, 128 programs": lambda: kernels.add[(128,)](x, x, out, x.numel(), BLOCK=256),
        "softmax, 64 programs": lambda: kernels.softmax[(64,)](x, out, 512, BLOCK=512),
        "gemm, 16 programs": lambda: kernels.gemm[(4, 4)](half, half, half_out, 256, 256, 256, **tile),
    }


def cpu_ms(launch):
    launch()
    start = time.thread_time()
    launch()
    return (time.thread_time() - start) * 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=9)
    rounds = parser.parse_args().rounds
    print(f"{'launch':<22}{'untraced ms':>12}{'traced ms':>12}{'ratio':>8}  range")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        for name, launch in launchers().items():
            pairs = []
            for _ in range(rounds):
                untraced = cpu_ms(launch)
                triton_trace.enable(dir=folder)
                pairs.append((untraced, cpu_ms(launch)))
                triton_trace.disable()
            ratios = [traced / untraced for untraced, traced in pairs]
            untraced, traced = map(statistics.median, zip(*pairs, strict=True))
            spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
            print(f"{name:<22}{untraced:>12.2f}{traced:>12.2f}{statistics.median(ratios):>8.2f}  {spread}")
        triton_trace.enable(dir=folder)
        triton_trace.flush()
        triton_trace.disable()


if __name__ == "__main__":
    main()
