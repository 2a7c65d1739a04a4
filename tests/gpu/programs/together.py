"""Runs a profiler that starts before or after tracing does: together.py torch|proton before|after"""

import contextlib
import json
import sys
from pathlib import Path

import torch
from shared import profiled, report, spin, zeros

import triton_trace

tool, when = sys.argv[1:]
out, seen = zeros(), []


@contextlib.contextmanager
def profiler():
    if tool == "torch":
        with profiled() as times:
            yield
        seen.extend([len(times["spin"]), sum(times["spin"])])
        return
    import triton.profiler as proton

    proton.start("profile", hook="triton")
    yield
    proton.finalize()
    (kernel,) = json.loads(Path("profile.hatchet").read_text())[0]["children"]
    seen.extend([kernel["metrics"]["count"], kernel["metrics"]["time (ns)"] / 1000])


def launch(times):
    for _ in range(times):
        spin[(1,)](out, 10, 200)
    torch.cuda.synchronize()


if when == "after":
    triton_trace.enable()
    launch(10)
with profiler():
    triton_trace.enable()
    launch(50)
launch(10)
report(count=seen[0], mean_us=seen[1] / seen[0], ran=out[0].item())
