"""Goes wrong after some good steps, and prints the exception that it got: goes_wrong.py KIND"""

import json
import os
import sys
import time

import torch
import triton
import triton.language as tl
from shared import spin, zeros

from tests.support.constants import override
from triton_trace.hooks.launches import faults

kind = sys.argv[1]


@triton.jit
def fetch(table, row, WIDTH: tl.constexpr):
    return tl.load(table + row * WIDTH + tl.arange(0, WIDTH))  # the bad load


@triton.jit
def gather(table, rows, out, WIDTH: tl.constexpr):
    values = fetch(table, tl.load(rows + tl.program_id(0)), WIDTH)
    tl.store(out + tl.program_id(0) * WIDTH + tl.arange(0, WIDTH), values)


table, out, counter = torch.ones(1 << 16, device="cuda"), torch.empty(1 << 16, device="cuda"), zeros()
good, rows = torch.arange(256, device="cuda"), torch.arange(256, device="cuda")
pick = {"assert": torch.compile(lambda: table[rows] + 1), "aten": lambda: table[rows]}.get(
    kind, lambda: gather[(256,)](table, rows, out, WIDTH=256)
)


def step(rounds=2):
    pick()
    spin[(1,)](counter, rounds, 100)
    gather[(256,)](table, good, out, WIDTH=128)


override(faults, _HANG_SECONDS=1.0)
for _ in range(20):
    step()
if kind == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    step = graph.replay
error = None
try:
    if kind in ("hang", "stall", "full-queue"):
        step(rounds=1_200_000)  # several seconds
        for _ in range(3000 if kind == "full-queue" else 0):
            step()
        time.sleep(3) if kind == "hang" else (torch.cuda.synchronize(), time.sleep(1.5))
    else:
        rows[200] = 1 << 36
        step()
        if "CUDA_COREDUMP_FILE" in os.environ:  # while the driver writes a dump, its calls still succeed
            torch.cuda.synchronize()
            time.sleep(3)
        time.sleep(3) if kind == "unseen" else torch.cuda.synchronize()
except RuntimeError as raised:
    if "Triton Error" in str(raised):  # a launch met it first, which is a race with or without the tracer
        try:
            torch.cuda.synchronize()
        except RuntimeError as again:
            raised = again
    error = f"{type(raised).__name__}: {str(raised).splitlines()[0]}"
print(json.dumps({"error": error}), flush=True)
os._exit(0)
