"""Five compiles of one kernel behind a backlog on a side stream, and a sixth that always finds its stream idle."""

import statistics

import torch
from shared import profiled, report, spin, zeros

import triton_trace

SCALES, IDLE_SCALE = (1, 8, 40, 200, 1000), 9
out = zeros()
for scale in (*SCALES, IDLE_SCALE):
    spin[(1,)](out, 10, scale)
for _ in range(3000):  # brings the clocks up
    spin[(1,)](out, 10, 200)
torch.cuda.synchronize()


def launch_behind_backlog(scale):
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)
        for _ in range(100):
            spin[(1,)](out, 10, scale)
    torch.cuda.synchronize()


triton_trace.enable()
for scale in SCALES:
    launch_behind_backlog(scale)
for _ in range(20):
    spin[(1,)](out, 10, IDLE_SCALE)
    torch.cuda.synchronize()
triton_trace.disable()

medians = {}
for scale in (*SCALES, IDLE_SCALE):
    with profiled() as times:
        launch_behind_backlog(scale)
    medians[scale] = statistics.median(times["spin"])
report(medians=medians)
