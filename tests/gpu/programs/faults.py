"""Goes wrong on the GPU after some good steps, and prints the tracer's GPU records: faults.py KIND"""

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
from triton_trace.recording.tracer import Tracer

kind, records = sys.argv[1], []


def record(self, record, *blobs, real=Tracer.record):
    real(self, record, *blobs)
    if record.TYPE in ("gpu_fault", "gpu_hang"):
        records.append({"type": record.TYPE, **vars(record)})


@triton.jit
def gather(table, rows, out):
    tl.store(out + tl.program_id(0), tl.load(table + tl.load(rows + tl.program_id(0))))


override(Tracer, record=record)
override(faults, _HANG_SECONDS=1.0)
table, out, rows = zeros(), zeros(), torch.arange(128, device="cuda")
pick = torch.compile(lambda: table[rows] + 1) if kind == "assert" else lambda: gather[(128,)](table, rows, out)


def step(rounds=2):
    spin[(1,)](out, rounds, 100)
    pick()


for _ in range(40):
    step()
if kind == "graph":
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    step = graph.replay
error = None
try:
    if kind.startswith("hang"):
        step(rounds=800_000)  # a few seconds
        for _ in range(3000 if kind == "hang-full-queue" else 1):
            step()
        torch.cuda.synchronize()
        time.sleep(1.5)
    else:
        rows[5] = 1 << 36
        step()
        if kind == "unseen":
            time.sleep(3)
        else:
            torch.cuda.synchronize()
            time.sleep(1)  # after writing a core dump, the driver reports the error late
            torch.cuda.synchronize()
except RuntimeError as raised:
    error = f"{type(raised).__name__}: {raised}"
print(json.dumps({"error": error, "records": records}), flush=True)
os._exit(0)
